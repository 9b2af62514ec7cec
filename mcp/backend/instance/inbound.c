#include "mcp/backend/instance/inbound.h"

#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/instance/lookups.h"
#include "mcp/backend/instance/redact.h"
#include "mcp/message_buffer.h"

#include <inttypes.h>
#include <string.h>

/* A message that cannot be relayed fails its request at once, which would otherwise time out. */
static void take_unreadable(struct instance *instance, struct slice text, const char *why)
{
    struct message_buffer outline = {0};
    message_buffer_add(&outline, text);
    struct slice envelope = json_scan(buffer_slice(&outline.bytes), NULL);
    /* A structured log may have an "id" and a "method" too. */
    struct slice id = span_get(envelope, "jsonrpc").data ? span_get(envelope, "id") : SLICE_ABSENT;
    bool has_id = span_type(id) == SPAN_NUMBER || span_type(id) == SPAN_STRING;
    struct pending *request = pending_named(instance, id);

    if (span_get(envelope, "method").data) {
        if (has_id)
            instance_respond(instance, id,
                             &(struct outcome){.error = {RPC_INVALID_REQUEST, why, SLICE_ABSENT}});
    } else if (request) {
        struct error error;
        error_set(&error, "its answer cannot be relayed: %s", why);
        pending_settle(request, &(struct reply){.failure = {.why = error.message, .status = 200}});
    }
    /* A server that fails may say why on stdout. */
    bool is_log = envelope.data && !span_get(envelope, "jsonrpc").data;
    redact_and_log(instance, "skipped", buffer_slice(&outline.bytes),
                   is_log ? health_note_stdout : NULL);
    message_buffer_reset(&outline);
}

/*
 * The request that an error with no id answers, or NULL. With no stream to tell, it could as well
 * answer a notification, so the server must have answered something that was sent after the last.
 */
static struct pending *request_in_error(const struct instance *instance, int64_t stream)
{
    if (instance->backend->settings->kind == BACKEND_HTTP)
        return pending_find(instance, stream);
    const struct subscriptions *subscriptions = &instance->subscriptions;
    size_t open =
        instance->calls.count + instance->internal_requests.count - (subscriptions->listen != NULL);
    bool may_be_other = instance->last_answered_id < instance->first_id_after_one_way;
    return open == 1 && !may_be_other ? pending_find(instance, instance->last_id) : NULL;
}

static void take_response(struct instance *instance, const struct message *message,
                          struct slice text, int64_t stream)
{
    struct pending *request = message->id.data ? pending_named(instance, message->id)
                                               : request_in_error(instance, stream);
    struct reply reply = {.outcome = message->outcome};
    struct error error;
    if (!message->id.data) {
        error_set(&error, "it sent error %" PRId64 " with no id: %.200s", reply.outcome.error.code,
                  reply.outcome.error.message);
        reply.failure = (struct delivery_failure){.why = error.message, .status = 200};
        redact_and_log(instance, "an error with no id", text, NULL);
    }
    if (request) {
        instance->last_answered_id = request->id;
        pending_settle(request, &reply);
    }
}

static void take_value(struct instance *instance, struct slice value, int64_t stream)
{
    struct arena arena = {0};
    struct message message;
    struct rpc_error error;
    if (!message_read(&arena, value, &message, &error)) {
        take_unreadable(instance, value, error.message);
    } else if (message.kind == MESSAGE_RESPONSE) {
        struct rpc_error *refusal = &message.outcome.error;
        refusal->message = redact_error(instance, &arena, refusal->message);
        take_response(instance, &message, value, stream);
    } else {
        instance->pool->events->message(instance, &arena, &message, pending_find(instance, stream));
    }
    arena_free(&arena);
}

/*
 * A byte order mark, or a banner with no line break, shares its line with the first answer. Later
 * such a line is a log, which may quote what a client wrote, and must never pass for a message.
 */
static bool take_first_answer(struct instance *instance, struct slice line)
{
    const char *start =
        instance->state == INSTANCE_STARTING ? memmem(line.data, line.length, "{\"", 2) : NULL;
    if (!start)
        return false;
    size_t banner_length = (size_t)(start - line.data);
    struct slice value = json_scan(slice_after(line, banner_length), NULL);
    if (!value.data || span_get(value, "method").data)
        return false;
    redact_and_log(instance, "skipped", slice_first(line, banner_length), NULL);
    take_value(instance, value, 0);
    return true;
}

static void channel_received(void *context, struct slice text, bool oversized, int64_t stream)
{
    struct instance *instance = context;
    struct scan_error error = {.reason = "it is larger than limits.messageBytes"};
    size_t depth = (size_t)instance->backend->policy->limits.json_depth;
    struct slice value = oversized ? SLICE_ABSENT : json_scan_within(text, depth, &error);
    if (span_type(value) == SPAN_ARRAY) {
        /* A batch, which 2025-03-26 allows. */
        const struct channel *channel = instance->channel;
        struct slice rest = span_inside(value);
        for (struct slice element;
             instance->channel == channel && span_next_element(&rest, &element);)
            take_value(instance, element, stream);
    } else if (value.data) {
        take_value(instance, value, stream);
    } else if (slice_starts_with(slice_trim(text), "{")) {
        take_unreadable(instance, text, error.reason);
    } else if (slice_trim(text).length > 0 && (oversized || !take_first_answer(instance, text))) {
        redact_and_log(instance, "skipped", text, health_note_stdout);
    }
}

/* One user's login says nothing of the server, so it decides no era and delays no launch. */
static void login_failed(struct instance *instance, int64_t id,
                         const struct delivery_failure *failure)
{
    struct arena arena = {0};
    struct reply reply = {.failure = *failure};
    reply.login_reason = reply.failure.why = arena_string(&arena, failure->why);
    if (failure->login != LOGIN_FUTILE)
        reply.failure.why =
            arena_format(&arena, "%s. %s again at %s", failure->why,
                         failure->login == LOGIN_STALE ? "If this lasts, connect" : "Connect",
                         unconnected_link(&arena, instance->backend));
    if (failure->login == LOGIN_ENDED)
        lookups_restart(instance);
    /* Counted first, since a callback may add another. */
    for (size_t left = instance->state == INSTANCE_STARTING ? instance->waiting.count : 0;
         left > 0 && instance->waiting.first; left--)
        pending_settle(pending_first(&instance->waiting), &reply);
    struct pending *request = pending_find(instance, id);
    if (instance->state == INSTANCE_STARTING)
        instance_end(instance, reply.failure.why);
    else if (request)
        pending_settle(request, &reply);
    arena_free(&arena);
}

static void channel_lost(void *context, int64_t id, const struct delivery_failure *failure)
{
    struct instance *instance = context;
    if (failure->login) {
        login_failed(instance, id, failure);
        return;
    }
    if (failure->session_lost)
        instance_renew(instance, failure->why);
    struct pending *request = pending_find(instance, id);
    struct arena arena = {0};
    struct reply reply = {.failure = *failure};
    reply.failure.why = redact_error(instance, &arena, failure->why);
    if (failure->status == 401 && instance->state == INSTANCE_READY)
        reply.failure.why = instance_suggest_new_secret(instance, &arena, reply.failure.why);
    if (request)
        pending_settle(request, &reply);
    arena_free(&arena);
}

static void channel_uncongested(void *context)
{
    instance_advance_soon(context);
}

static void channel_stderr_line(void *context, struct slice line)
{
    redact_and_log(context, "stderr", line, health_note_stderr);
}

static void channel_ended(void *context, const char *why)
{
    struct instance *instance = context;
    if (instance->state == INSTANCE_STARTING)
        startup_channel_ended(instance, why);
    else
        instance_fail(instance, why);
}

const struct channel_events inbound_events = {
    .received = channel_received,
    .lost = channel_lost,
    .uncongested = channel_uncongested,
    .stderr_line = channel_stderr_line,
    .ended = channel_ended,
};
