#include "app/server/reload.h"

#include "app/server/keys.h"
#include "store/mcp/services.h"

/* ACME's settings may change, but it stays on or off. */
static void keep_acme(const struct acme_settings *old, struct config *fresh, const struct log *log)
{
    struct arena *arena = &fresh->policy->arena;
    if (!old->name == !fresh->acme.name)
        return;
    log_warning(log, "turning \"acme\" on or off takes a restart");
    fresh->acme.name = arena_string(arena, old->name);
    fresh->acme.directory = arena_string(arena, old->directory);
    fresh->acme.email = arena_string(arena, old->email);
    fresh->acme.ca_file = arena_string(arena, old->ca_file);
}

/* The socket stays as it is, so the new configuration has to describe that one. */
static void keep_listener(const struct config *old, struct config *fresh, const struct log *log)
{
    struct arena *arena = &fresh->policy->arena;
    if (!text_equal(fresh->listen.host, old->listen.host) ||
        (fresh->listen.port && fresh->listen.port != old->listen.port) ||
        !slice_equal(slice_of(fresh->tls_certificate), slice_of(old->tls_certificate)) ||
        !slice_equal(slice_of(fresh->tls_key), slice_of(old->tls_key)))
        log_warning(log, "a change to \"listen\" or \"tls\" takes a restart");
    fresh->listen =
        (struct listen_address){arena_string(arena, old->listen.host), old->listen.port};
    fresh->tls_certificate = arena_string(arena, old->tls_certificate);
    fresh->tls_key = arena_string(arena, old->tls_key);
    if (!slice_equal(slice_of(fresh->database), slice_of(old->database)))
        log_warning(log, "a change to \"database\" takes a restart");
    fresh->database = arena_string(arena, old->database);
    keep_acme(&old->acme, fresh, log);
    if (!fresh->public_url && (old->acme.name || !url_host_is_loopback(old->listen.host)))
        fresh->public_url = arena_string(arena, old->public_url);
}

/* The server's log, with a copy of each warning for whoever asked for the reload. */
static struct log log_for(const struct reload *reload, struct reload_outcome *outcome)
{
    struct log log = *reload->environment->log;
    log.warnings = &outcome->warnings;
    return log;
}

static void warn_of_unapplied(const struct config *old, const struct config *fresh,
                              const struct log *log)
{
    const struct policy *policy = fresh->policy;
    if (fresh->json_log != log->json ||
        policy->limits.header_bytes != old->policy->limits.header_bytes ||
        policy->limits.quiet_seconds != old->policy->limits.quiet_seconds)
        log_warning(log, "a change to \"logFormat\", \"headerBytes\" or \"quietSeconds\" takes a "
                         "restart");
    reload_warn_of_stopped(policy, log);
}

void reload_warn_of_stopped(const struct policy *policy, const struct log *log)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (policy->services[i].backend.problem)
            log_warning(log, "service \"%s\" is stopped: %s", policy->services[i].name,
                        policy->services[i].backend.problem);
}

/* Whoever asked may go on to a command that reads the recorded services. */
static void conclude_if_recorded(struct reload *reload)
{
    if (reload->last.refused || !reload->recording.policy)
        reload->concluded(reload);
}

static void settle(struct reload *reload, bool refused)
{
    buffer_free(&reload->last.warnings);
    reload->last = reload->pending;
    reload->last.refused = refused;
    reload->last.at = clock_seconds(reload->environment->clock);
    reload->pending = (struct reload_outcome){0};
    reload->running = false;
    conclude_if_recorded(reload);
}

static void finish(struct reload *reload, bool refused)
{
    settle(reload, refused);
    if (reload->asked_again)
        reload_request(reload);
}

static bool submit(struct reload *reload, struct job *job)
{
    bool accepted = workers_submit(reload->environment->workers, LANE_FILES, job);
    if (!accepted && !reload->stopped)
        log_error(reload->environment->log, "the reload was cut short: cannot start a thread");
    return accepted;
}

/* Repeats the queued write, to learn how it went. */
static void record(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, recording.job);
    reload->recording.result =
        store_record_services(reload->environment->store, reload->recording.policy);
}

static void report(struct job *job);

static void record_next(struct reload *reload)
{
    struct recording *recording = &reload->recording;
    if (recording->policy || reload->unreported == 0)
        return;
    reload->unreported--;
    *recording = (struct recording){.job = {.work = record, .done = report},
                                    .policy = policy_retain(reload->config->policy)};
    if (submit(reload, &recording->job))
        return;
    policy_release(recording->policy);
    recording->policy = NULL;
}

static void report(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, recording.job);
    const struct log log = log_for(reload, &reload->last);
    if (reload->recording.result == STORE_OK)
        log_info(&log, "the configuration was reloaded");
    else
        log_warning(&log,
                    "the configuration was reloaded, but postern's other commands will see the "
                    "old services until %s",
                    reload->recording.result == STORE_BUSY
                        ? "the database's write lock is released"
                        : "a reload at which the database can be written");
    policy_release(reload->recording.policy);
    reload->recording.policy = NULL;
    record_next(reload);
    conclude_if_recorded(reload);
}

static void load(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, job);
    const struct log log = log_for(reload, &reload->pending);
    if (config_load(reload->options, &log, &reload->fresh, &reload->pending.error))
        keys_prepare_vault(reload->environment->store, reload->options->data_directory,
                           reload->fresh.policy, &log);
}

/*
 * A narrower policy must not wait for a locked database, so the services are recorded by a queued
 * write. It is queued first, because it deletes the tools that were recorded for a changed service.
 */
static void adopt(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, job);
    const struct mcp_environment *environment = reload->environment;
    if (reload->stopped) {
        policy_release(reload->fresh.policy);
        return;
    }
    if (!reload->fresh.policy) {
        log_error(environment->log, "the old configuration stays in force: %s",
                  reload->pending.error.message);
        finish(reload, true);
        return;
    }
    const struct log log = log_for(reload, &reload->pending);
    keep_listener(reload->config, &reload->fresh, &log);
    warn_of_unapplied(reload->config, &reload->fresh, &log);
    config_resolve_urls(&reload->fresh);
    store_record_services_later(environment->store, reload->fresh.policy);
    policy_release(reload->config->policy);
    *reload->config = reload->fresh;
    reload->apply(reload);
    reload->unreported++;
    record_next(reload);
    finish(reload, false);
}

void reload_request(struct reload *reload)
{
    reload->asked_again = reload->running;
    if (reload->running)
        return;
    reload->job = (struct job){.work = load, .done = adopt};
    reload->pending.number = ++reload->begun;
    reload->running = true;
    if (submit(reload, &reload->job))
        return;
    error_set(&reload->pending.error, "cannot start a thread");
    settle(reload, true);
}

void reload_free(struct reload *reload)
{
    buffer_free(&reload->last.warnings);
    buffer_free(&reload->pending.warnings);
}
