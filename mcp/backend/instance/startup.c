#include "mcp/backend/instance/startup.h"

#include "core/json/write.h"
#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/instance/lookups.h"

#define WAIT_SECONDS 3
#define ATTEMPTS_MAX 3

static const char *const handshake_versions[] = {VERSION_HANDSHAKE, "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static void attempt(struct instance *instance, enum first_message first_message);

static bool is_child(const struct instance *instance)
{
    return instance->backend->settings->kind == BACKEND_STDIO;
}

static const char *handshake_version(struct slice version)
{
    for (size_t i = 0; i < COUNT_OF(handshake_versions); i++) {
        if (span_is(version, handshake_versions[i]))
            return handshake_versions[i];
    }
    return NULL;
}

static bool offers_era(struct slice versions, enum era era)
{
    struct slice rest = span_inside(versions);
    for (struct slice version; span_next_element(&rest, &version);) {
        if (era == ERA_HANDSHAKE ? handshake_version(version) != NULL
                                 : span_is(version, VERSION_PER_REQUEST))
            return true;
    }
    return false;
}

/* The server may have been replaced, so the next launch assumes nothing. */
static void give_up(struct instance *instance, const char *why)
{
    instance->pool->first_message = FIRST_MESSAGE_PROBE;
    instance_fail(instance, why);
}

static void give_up_on_reply(struct instance *instance, const char *method,
                             const struct reply *reply)
{
    struct error error;
    if (reply->failure.why)
        error_set(&error, "%s", reply->failure.why);
    else if (reply->outcome.result.data)
        error_set(&error, "its answer to %s names no version of MCP that postern speaks", method);
    else
        error_set(&error, "it refused %s: %s", method, reply->outcome.error.message);
    give_up(instance, error.message);
}

static struct slice kept(struct instance *instance, struct slice value, enum span_type type)
{
    return span_type(value) == type ? arena_slice(&instance->startup.arena, value) : SLICE_ABSENT;
}

static struct slice server_info_or_name(struct instance *instance, struct slice server_info)
{
    if (span_type(server_info) == SPAN_OBJECT)
        return arena_slice(&instance->startup.arena, server_info);
    struct buffer made = {0};
    write_object(&made, NULL);
    write_text(&made, "name", instance->backend->service->name);
    write_text(&made, "version", "0");
    write_object_end(&made);
    server_info = arena_slice(&instance->startup.arena, buffer_slice(&made));
    buffer_free(&made);
    return server_info;
}

static void become_ready(struct instance *instance, struct slice result, struct slice server_info)
{
    struct backend *backend = instance->backend;
    arena_free(&instance->startup.arena);
    struct slice capabilities = kept(instance, span_get(result, "capabilities"), SPAN_OBJECT);
    instance->catalogue.era = instance->era;
    instance->catalogue.server_info = server_info_or_name(instance, server_info);
    instance->catalogue.capabilities = capabilities.data ? capabilities : SLICE("{}");
    instance->catalogue.instructions =
        kept(instance, span_get(result, "instructions"), SPAN_STRING);
    instance->ready_at = backend_now(backend);
    instance->deadline = backend_deadline(backend, backend->settings->call_seconds);

    if (instance->era == ERA_PER_REQUEST)
        instance->pool->first_message = FIRST_MESSAGE_DISCOVER;
    else if (instance->startup.first_message == FIRST_MESSAGE_OLD_SSE)
        instance->pool->first_message = FIRST_MESSAGE_OLD_SSE;
    else
        instance->pool->first_message = FIRST_MESSAGE_INITIALIZE;
    instance->pool->has_started = true;
    startup_abandon(instance);
    identity_remember(instance->pool, instance->principal, &instance->catalogue);
    health_note_started(backend->health);
    instance_set_state(instance, INSTANCE_READY);
    instance_advance_soon(instance);
    lookups_answer(instance, false);
}

/* Some children exit or hang on server/discover, and work in a process that never got it. */
static bool should_restart_without_probe(const struct instance *instance)
{
    return is_child(instance) && instance->startup.first_message != FIRST_MESSAGE_INITIALIZE;
}

static void initialize_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, startup.initialize);
    struct slice result = reply->outcome.result;
    long status = reply->failure.status;
    enum first_message first_message = instance->startup.first_message;
    const char *version = handshake_version(span_get(result, "protocolVersion"));

    if (version) {
        instance->era = ERA_HANDSHAKE;
        instance->version = version;
        instance_notify(instance, "notifications/initialized", SLICE_ABSENT);
        become_ready(instance, result, span_get(result, "serverInfo"));
    } else if (reply->outcome.error.code == RPC_UNSUPPORTED_VERSION &&
               first_message != FIRST_MESSAGE_DISCOVER) {
        attempt(instance, FIRST_MESSAGE_DISCOVER);
    } else if ((status == 400 || status == 404 || status == 405) &&
               first_message != FIRST_MESSAGE_OLD_SSE) {
        attempt(instance, FIRST_MESSAGE_OLD_SSE);
    } else if (!result.data && should_restart_without_probe(instance) &&
               instance->startup.attempts < ATTEMPTS_MAX) {
        attempt(instance, FIRST_MESSAGE_INITIALIZE);
    } else {
        give_up_on_reply(instance, "initialize", reply);
    }
}

static void send_initialize(struct instance *instance)
{
    struct buffer params = {0};
    write_object(&params, NULL);
    write_text(&params, "protocolVersion", VERSION_HANDSHAKE);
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

/* Whether a refusal of server/discover leaves a handshake worth trying. */
static bool may_fall_back(const struct reply *reply)
{
    const struct rpc_error *error = &reply->outcome.error;
    long status = reply->failure.status;
    if (reply->failure.why)
        return status != 0 && status != 401 && status != 403 && status < 502;
    return error->code != RPC_UNSUPPORTED_VERSION ||
           offers_era(span_get(error->data, "supported"), ERA_HANDSHAKE);
}

static void discover_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, startup.discover);
    struct startup *startup = &instance->startup;
    struct slice result = reply->outcome.result;
    bool per_request = offers_era(span_get(result, "supportedVersions"), ERA_PER_REQUEST);

    if (per_request && startup->sent_initialize) {
        /* It was only slow, and the initialize on its way would tie it to the other era. */
        attempt(instance, FIRST_MESSAGE_DISCOVER);
    } else if (per_request) {
        instance->era = ERA_PER_REQUEST;
        become_ready(instance, result, span_get(span_get(result, "_meta"), META_SERVER_INFO));
    } else if (!may_fall_back(reply)) {
        give_up_on_reply(instance, "server/discover", reply);
    } else {
        if (!startup->sent_initialize)
            send_initialize(instance);
        startup->wait_until =
            is_child(instance) ? backend_deadline(instance->backend, WAIT_SECONDS) : 0;
    }
}

static void attempt(struct instance *instance, enum first_message first_message)
{
    struct startup *startup = &instance->startup;
    startup_abandon(instance);
    if (++startup->attempts > ATTEMPTS_MAX) {
        give_up(instance, "it accepts neither server/discover nor initialize");
        return;
    }
    startup->first_message = first_message;
    startup->sent_initialize = false;
    if (!instance_connect(instance, first_message == FIRST_MESSAGE_OLD_SSE))
        return;
    if (first_message == FIRST_MESSAGE_INITIALIZE || first_message == FIRST_MESSAGE_OLD_SSE) {
        send_initialize(instance);
        return;
    }
    instance->era = ERA_PER_REQUEST;
    instance->version = VERSION_PER_REQUEST;
    pending_send_internal(instance, &startup->discover, discover_settled, "server/discover",
                          SLICE_ABSENT);
    if (first_message == FIRST_MESSAGE_PROBE) {
        /* Until we know, a caller with other capabilities cannot count on this instance. */
        instance->era = ERA_HANDSHAKE;
        startup->wait_until = backend_deadline(instance->backend, WAIT_SECONDS);
    }
}

void startup_begin(struct instance *instance)
{
    struct backend *backend = instance->backend;
    if (instance->group->failures > 0)
        health_note_restart(backend->health);
    instance->startup.attempts = 0;
    instance->deadline = backend_deadline(backend, backend->settings->start_seconds);
    instance_set_state(instance, INSTANCE_STARTING);
    attempt(instance,
            backend->settings->sse_only ? FIRST_MESSAGE_OLD_SSE : instance->pool->first_message);
}

static void time_out(struct instance *instance)
{
    struct backend *backend = instance->backend;
    struct error error;
    error_set(&error, "it did not start within %lld seconds (see startSeconds)",
              (long long)backend->settings->start_seconds);
    /* Some servers hang for good on a method that they do not know. */
    instance->pool->first_message = instance->startup.first_message == FIRST_MESSAGE_PROBE
                                        ? FIRST_MESSAGE_INITIALIZE
                                        : FIRST_MESSAGE_PROBE;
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
        else
            attempt(instance, FIRST_MESSAGE_INITIALIZE);
    }
}

void startup_channel_ended(struct instance *instance, const char *why)
{
    if (should_restart_without_probe(instance) && instance->startup.attempts < ATTEMPTS_MAX)
        attempt(instance, FIRST_MESSAGE_INITIALIZE);
    else
        give_up(instance, why);
}

void startup_abandon(struct instance *instance)
{
    pending_forget(&instance->startup.discover);
    pending_forget(&instance->startup.initialize);
    instance->startup.wait_until = 0;
}
