#include "mcp/backend/instance/startup.h"

#include "core/json/write.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/instance/lookups.h"
#include "mcp/backend/instance/versions.h"

#define WAIT_SECONDS 3

static void attempt(struct instance *instance, enum attempt how);
static void send_initialize(struct instance *instance);

static bool is_child(const struct instance *instance)
{
    return instance->backend->settings->kind == BACKEND_STDIO;
}

static void give_up(struct instance *instance, const char *why)
{
    eras_doubt(&instance->pool->eras);
    instance_fail(instance, why);
}

static const char *why_refused(struct error *error, const char *method, const struct reply *reply)
{
    if (reply->failure.why)
        return reply->failure.why;
    if (reply->outcome.result.data)
        error_set(error, "its answer to %s names no version of MCP that postern speaks", method);
    else
        error_set(error, "it refused %s: %s", method, reply->outcome.error.message);
    return error->message;
}

/* In an era that has worked, such a failure means that the server is down, and not replaced. */
static bool is_outage(const struct instance *instance, enum era era, const struct reply *reply)
{
    long status = reply->failure.status;
    return instance->pool->eras.spoken[era] && reply->failure.why &&
           (status == 0 || status == 429 || status >= 500);
}

/* What one client says of itself, or who its user is, must not decide the era for everybody. */
static bool may_be_callers_fault(const struct instance *instance, const struct reply *reply)
{
    const struct rpc_error *error = &reply->outcome.error;
    long status = reply->failure.status;
    if (!instance->principal || error->code == RPC_METHOD_NOT_FOUND ||
        error->code == RPC_UNSUPPORTED_VERSION)
        return false;
    return error->message || (status >= 400 && status != 404 && status != 405);
}

static void remember_eras(const struct instance *instance)
{
    const struct startup *startup = &instance->startup;
    struct eras *eras = &instance->pool->eras;
    eras_note_spoken(eras, instance->era);
    if (startup->failed[era_other(instance->era)] && !startup->refused_caller)
        eras_note_refused(eras, era_other(instance->era));
    if (instance->era == ERA_HANDSHAKE) {
        eras->old_sse = startup->attempt == ATTEMPT_OLD_SSE;
        eras->stateless = instance->channel->stateless;
        eras->version_offered = startup->version_offered;
    }
}

static void become_ready(struct instance *instance, struct slice result, struct slice server_info)
{
    struct backend *backend = instance->backend;
    struct pool *pool = instance->pool;
    instance->ready_at = backend_now(backend);
    instance->deadline = backend_deadline(backend, backend->settings->call_seconds);
    remember_eras(instance);
    pool->has_started = true;
    startup_abandon(instance);
    identity_take(instance, result, server_info);
    health_note_started(backend->health);
    instance_set_state(instance, INSTANCE_READY);
    instance_advance_soon(instance);
    if (instance_is_warm_up(instance) && instance->era == ERA_PER_REQUEST &&
        instance->wanted_era == ERA_PER_REQUEST && eras_allow(pool, ERA_HANDSHAKE))
        isolation_group_warm_up(pool, ERA_HANDSHAKE);
    lookups_answer(instance, false);
}

static bool may_attempt(const struct instance *instance, enum attempt how)
{
    return !(instance->startup.attempts & (1U << how)) &&
           eras_allow(instance->pool, how == ATTEMPT_DISCOVER ? ERA_PER_REQUEST : ERA_HANDSHAKE);
}

static void trial_failed(struct instance *instance)
{
    instance->startup.failed[ERA_HANDSHAKE] = true;
    if (!instance_is_warm_up(instance)) {
        attempt(instance, ATTEMPT_DISCOVER);
        return;
    }
    eras_note_refused(&instance->pool->eras, ERA_HANDSHAKE);
    instance_end(instance, "it has no handshake");
}

/* This connection will not work. Makes the next attempt, or fails with `why`. */
static void fall_back(struct instance *instance, const char *why)
{
    struct startup *startup = &instance->startup;
    struct error error;
    startup->version_offered = 0;
    if (startup->attempt == ATTEMPT_TRIAL) {
        trial_failed(instance);
    } else if (is_child(instance) && startup->sent_discover &&
               may_attempt(instance, ATTEMPT_INITIALIZE)) {
        /* Some children exit or hang on server/discover, but work if they never get it. */
        attempt(instance, ATTEMPT_INITIALIZE);
    } else if (!startup->discover_refused && may_attempt(instance, ATTEMPT_DISCOVER)) {
        attempt(instance, ATTEMPT_DISCOVER);
    } else if (startup->may_be_old_sse && may_attempt(instance, ATTEMPT_OLD_SSE)) {
        attempt(instance, ATTEMPT_OLD_SSE);
    } else if (startup->refusal && !text_equal(startup->refusal, why)) {
        error_set(&error, "%s; on another attempt, %s", startup->refusal, why);
        give_up(instance, error.message);
    } else {
        give_up(instance, why);
    }
}

static void initialize_refused(struct instance *instance, const struct reply *reply)
{
    struct startup *startup = &instance->startup;
    struct error error;
    const char *why = why_refused(&error, "initialize", reply);
    long status = reply->failure.status;
    size_t older = version_after_refusal(startup->version_offered, &reply->outcome.error);
    if (is_outage(instance, ERA_HANDSHAKE, reply)) {
        give_up(instance, why);
        return;
    }
    if (!startup->refusal)
        startup->refusal = arena_string(&startup->arena, why);
    startup->may_be_old_sse |= status == 400 || status == 404 || status == 405;
    if (older < VERSIONS_COUNT && (reply->outcome.error.message || status == 400)) {
        startup->version_offered = older;
        startup->lowered_version = true;
        send_initialize(instance);
        return;
    }
    startup->failed[ERA_HANDSHAKE] = true;
    startup->refused_caller = may_be_callers_fault(instance, reply);
    if (reply->outcome.result.data || version_error_rules_out_handshake(&reply->outcome.error))
        startup->attempts |= 1U << ATTEMPT_INITIALIZE; /* a fresh process would say the same */
    fall_back(instance, why);
}

static void initialize_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, startup.initialize);
    struct slice result = reply->outcome.result;
    size_t version = version_index(span_get(result, "protocolVersion"));
    if (version == VERSIONS_COUNT) {
        initialize_refused(instance, reply);
        return;
    }
    instance->era = ERA_HANDSHAKE;
    instance->version = version_name(version);
    instance_notify(instance, "notifications/initialized", SLICE_ABSENT);
    become_ready(instance, result, span_get(result, "serverInfo"));
}

static void send_initialize(struct instance *instance)
{
    struct buffer params = {0};
    write_object(&params, NULL);
    write_text(&params, "protocolVersion", version_name(instance->startup.version_offered));
    write_span(&params, "capabilities", instance->capabilities);
    write_span(&params, "clientInfo", pending_client_info(instance->client_info));
    write_object_end(&params);

    instance->era = ERA_HANDSHAKE;
    instance->version = NULL;
    instance->startup.sent_initialize = true;
    pending_send_internal(instance, &instance->startup.initialize, initialize_settled, "initialize",
                          buffer_slice(&params));
    buffer_free(&params);
}

static bool offers_per_request(struct slice result)
{
    struct slice rest = span_inside(span_get(result, "supportedVersions"));
    for (struct slice version; span_next_element(&rest, &version);) {
        if (span_is(version, VERSION_PER_REQUEST))
            return true;
    }
    return false;
}

static void discover_answered(struct instance *instance, struct slice result)
{
    struct startup *startup = &instance->startup;
    startup->failed[ERA_PER_REQUEST] = false;
    eras_note_spoken(&instance->pool->eras, ERA_PER_REQUEST);
    if (startup->attempt == ATTEMPT_PROBE && instance->wanted_era == ERA_HANDSHAKE) {
        attempt(instance, ATTEMPT_TRIAL);
    } else if (startup->sent_initialize) {
        /* It was only slow, and the initialize on its way would tie it to the other era. */
        attempt(instance, ATTEMPT_DISCOVER);
    } else {
        instance->era = ERA_PER_REQUEST;
        become_ready(instance, result, span_get(span_get(result, "_meta"), META_SERVER_INFO));
    }
}

static void discover_refused(struct instance *instance, const struct reply *reply)
{
    struct startup *startup = &instance->startup;
    struct error error;
    const char *why = why_refused(&error, "server/discover", reply);
    startup->discover_refused = true;
    startup->refused_caller =
        instance->pool->eras.spoken[ERA_PER_REQUEST] && may_be_callers_fault(instance, reply);
    if (is_outage(instance, ERA_PER_REQUEST, reply) || !eras_allow(instance->pool, ERA_HANDSHAKE) ||
        version_error_rules_out_handshake(&reply->outcome.error)) {
        give_up(instance, why);
    } else if (startup->failed[ERA_HANDSHAKE]) {
        fall_back(instance, why);
    } else {
        if (!startup->sent_initialize)
            send_initialize(instance);
        startup->wait_until =
            is_child(instance) ? backend_deadline(instance->backend, WAIT_SECONDS) : 0;
    }
}

static void discover_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, startup.discover);
    if (instance->startup.attempt == ATTEMPT_TRIAL)
        instance->startup.wait_until = backend_deadline(instance->backend, WAIT_SECONDS);
    else if (offers_per_request(reply->outcome.result))
        discover_answered(instance, reply->outcome.result);
    else
        discover_refused(instance, reply);
}

static void send_discover(struct instance *instance)
{
    instance->era = ERA_PER_REQUEST;
    instance->version = VERSION_PER_REQUEST;
    instance->startup.sent_discover = true;
    pending_send_internal(instance, &instance->startup.discover, discover_settled,
                          "server/discover", SLICE_ABSENT);
    /* Until we know, a caller with other capabilities cannot count on this instance. */
    if (instance->startup.attempt != ATTEMPT_DISCOVER)
        instance->era = ERA_HANDSHAKE;
}

static void attempt(struct instance *instance, enum attempt how)
{
    struct startup *startup = &instance->startup;
    startup_abandon(instance);
    startup->attempt = how;
    startup->attempts |= 1U << how;
    startup->sent_discover = startup->sent_initialize = startup->lowered_version = false;
    if (!instance_connect(instance, how == ATTEMPT_OLD_SSE))
        return;
    if (how == ATTEMPT_PROBE || how == ATTEMPT_DISCOVER) {
        startup->failed[ERA_PER_REQUEST] = true;
        send_discover(instance);
    } else {
        send_initialize(instance);
    }
    if (how == ATTEMPT_PROBE || how == ATTEMPT_TRIAL)
        startup->wait_until = backend_deadline(instance->backend, WAIT_SECONDS);
}

static enum attempt first_attempt(const struct instance *instance)
{
    const struct pool *pool = instance->pool;
    enum era era = eras_choose(pool, instance->wanted_era);
    if (!pool->eras.spoken[era] && eras_allow(pool, era_other(era)))
        return era == ERA_HANDSHAKE && pool->eras.spoken[ERA_PER_REQUEST] ? ATTEMPT_TRIAL
                                                                          : ATTEMPT_PROBE;
    if (era == ERA_PER_REQUEST)
        return ATTEMPT_DISCOVER;
    return pool->eras.old_sse || pool->backend->settings->sse_only ? ATTEMPT_OLD_SSE
                                                                   : ATTEMPT_INITIALIZE;
}

enum era startup_expected_era(const struct instance *instance)
{
    return first_attempt(instance) == ATTEMPT_DISCOVER ? ERA_PER_REQUEST : ERA_HANDSHAKE;
}

void startup_begin(struct instance *instance)
{
    struct backend *backend = instance->backend;
    if (instance->group->failures > 0)
        health_note_restart(backend->health);
    instance->startup = (struct startup){
        .arena = instance->startup.arena,
        .version_offered = instance->pool->eras.version_offered,
    };
    instance->deadline = backend_deadline(backend, backend->settings->start_seconds);
    instance_set_state(instance, INSTANCE_STARTING);
    struct error error;
    if (connection_load_secrets(instance, &error))
        attempt(instance, first_attempt(instance));
    else
        instance_fail(instance, error.message);
}

static void time_out(struct instance *instance)
{
    struct eras *eras = &instance->pool->eras;
    struct error error;
    error_set(&error, "it did not start within %lld seconds (see startSeconds)",
              (long long)instance->backend->settings->start_seconds);
    if (instance->startup.attempt == ATTEMPT_TRIAL) {
        eras_note_refused(eras, ERA_HANDSHAKE);
    } else if (instance->startup.attempt == ATTEMPT_PROBE) {
        /* Some servers hang for good on a method that they do not know. */
        eras_note_refused(eras, ERA_PER_REQUEST);
        eras_note_spoken(eras, ERA_HANDSHAKE);
    } else {
        eras_doubt(eras);
    }
    instance_fail(instance, error.message);
}

void startup_tick(struct instance *instance)
{
    struct startup *startup = &instance->startup;
    uint64_t now = backend_now(instance->backend);
    if (now >= instance->deadline) {
        time_out(instance);
    } else if (startup->wait_until != 0 && now >= startup->wait_until) {
        startup->wait_until = 0;
        if (!startup->sent_initialize)
            send_initialize(instance);
        else if (!startup->sent_discover)
            send_discover(instance);
        else
            fall_back(instance, "it does not answer initialize");
    }
}

void startup_channel_ended(struct instance *instance, const char *why)
{
    struct startup *startup = &instance->startup;
    enum era era = startup->sent_initialize ? ERA_HANDSHAKE : ERA_PER_REQUEST;
    if (startup->lowered_version && is_child(instance)) {
        /* It exited after refusing a version, and never read the older one. */
        attempt(instance, startup->attempt == ATTEMPT_TRIAL ? ATTEMPT_TRIAL : ATTEMPT_INITIALIZE);
    } else if (instance->pool->eras.spoken[era]) {
        give_up(instance, why);
    } else {
        startup->discover_refused |= era == ERA_PER_REQUEST;
        fall_back(instance, why);
    }
}

void startup_abandon(struct instance *instance)
{
    pending_forget(&instance->startup.discover);
    pending_forget(&instance->startup.initialize);
    instance->startup.wait_until = 0;
}
