#include "mcp/backend/instance/inbound.h"

#include "mcp/backend/instance/instance.h"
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
    instance_log_output(instance, "skipped", buffer_slice(&outline.bytes),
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
        instance_log_output(instance, "an error with no id", text, NULL);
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
        refusal->message = instance_hide_secrets(instance, &arena, refusal->message);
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
    instance_log_output(instance, "skipped", slice_first(line, banner_length), NULL);
    take_value(instance, value, 0);
    return true;
}

void inbound_receive(void *context, struct slice text, bool oversized, int64_t stream)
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
        instance_log_output(instance, "skipped", text, health_note_stdout);
    }
}
