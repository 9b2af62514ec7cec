#include "app/server/reload.h"

#include "store/mcp/services.h"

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
    if (!fresh->public_url && !url_host_is_loopback(old->listen.host))
        fresh->public_url = arena_string(arena, old->public_url);
}

static void finish(struct reload *reload)
{
    reload->running = false;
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
    const struct log *log = reload->environment->log;
    if (reload->recording.result == STORE_OK)
        log_info(log, "the configuration was reloaded");
    else
        log_warning(log,
                    "the configuration was reloaded, but postern's other commands will see the "
                    "old services until %s",
                    reload->recording.result == STORE_BUSY
                        ? "the database's write lock is released"
                        : "a reload at which the database can be written");
    policy_release(reload->recording.policy);
    reload->recording.policy = NULL;
    record_next(reload);
}

static void load(struct job *job)
{
    struct reload *reload = CONTAINER_OF(job, struct reload, job);
    config_load(reload->options, reload->environment->log, &reload->fresh, &reload->error);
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
                  reload->error.message);
        finish(reload);
        return;
    }
    keep_listener(reload->config, &reload->fresh, environment->log);
    config_resolve_urls(&reload->fresh);
    store_record_services_later(environment->store, reload->fresh.policy);
    policy_release(reload->config->policy);
    *reload->config = reload->fresh;
    reload->apply(reload);
    reload->unreported++;
    record_next(reload);
    finish(reload);
}

void reload_request(struct reload *reload)
{
    reload->asked_again = reload->running;
    if (reload->running)
        return;
    reload->job = (struct job){.work = load, .done = adopt};
    reload->running = submit(reload, &reload->job);
}
