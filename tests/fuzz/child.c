/*
 * Takes the place of every stdio child (--wrap), so that inputs drive both sides of the relay. It
 * speaks the era that its service is named for. A request's `say`, in its arguments or else its
 * params, lists messages for it to send, in which "@" stands for the request's id. It then answers
 * the request: at once or, with `hold`, when it next gets a response.
 */
#include "mcp/backend/channel/child.h"

#include "core/json/write.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

#define CAPABILITIES                                                                               \
    "\"capabilities\":{\"tools\":{\"listChanged\":true},\"resources\":{\"subscribe\":true},"       \
    "\"logging\":{},\"tasks\":{},\"extensions\":{\"io.modelcontextprotocol/tasks\":{}}}"
#define TOOLS                                                                                      \
    "{\"tools\":[{\"name\":\"look\",\"annotations\":{\"readOnlyHint\":true}},{\"name\":\"work\"}]" \
    "}"

__typeof__(child_open) __wrap_child_open;

struct child {
    struct channel channel;
    struct channel_options options;
    bool per_request;
    bool closed;
    struct buffer output; /* each message ends with NUL */
    struct buffer held;
    struct deferred deferred;
};

static void deliver(struct deferred *deferred)
{
    struct child *child = CONTAINER_OF(deferred, struct child, deferred);
    struct buffer output = buffer_take(&child->output);
    struct slice rest = buffer_slice(&output);
    for (struct slice text; !child->closed && slice_next(&rest, '\0', &text);)
        child->options.events->received(child->options.context, text, false, 0);
    buffer_free(&output);
}

static void say(struct buffer *out, struct slice text, struct slice id)
{
    for (size_t i = 0; i < text.length; i++) {
        bool is_id = slice_starts_with(slice_after(text, i), "\"@\"");
        buffer_append(out, is_id ? id : (struct slice){text.data + i, 1});
        i += is_id ? 2 : 0;
    }
    buffer_append_byte(out, '\0');
}

static struct slice result_for(const struct child *child, const struct message *request)
{
    if (text_equal(request->method, "server/discover") && child->per_request)
        return SLICE("{\"supportedVersions\":[\"" VERSION_PER_REQUEST "\"]," CAPABILITIES "}");
    if (text_equal(request->method, "initialize") && !child->per_request)
        return SLICE("{\"protocolVersion\":\"" VERSION_HANDSHAKE "\"," CAPABILITIES "}");
    if (text_equal(request->method, "tools/list"))
        return SLICE(TOOLS);
    if (text_equal(request->method, "tools/call") &&
        span_is(span_get(request->params, "name"), "work"))
        return SLICE("{\"content\":[],\"" FUZZ_WRITTEN "\":true}");
    return SLICE("{}");
}

static void take_request(struct child *child, const struct message *request)
{
    struct slice script = span_get(request->params, "arguments");
    if (!script.data)
        script = request->params;
    struct slice rest = span_inside(span_get(script, "say"));
    for (struct slice text;
         span_type(span_get(script, "say")) == SPAN_ARRAY && span_next_element(&rest, &text);)
        say(&child->output, text, request->id);

    if (text_equal(request->method, "subscriptions/listen")) {
        say(&child->output,
            SLICE("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/subscriptions/acknowledged\","
                  "\"params\":{\"_meta\":{\"" META_SUBSCRIPTION_ID "\":\"@\"}}}"),
            request->id);
        return;
    }
    struct buffer *out = span_get(script, "hold").data ? &child->held : &child->output;
    struct buffer answer = {0};
    message_write_response(&answer, request->id,
                           &(struct outcome){.result = result_for(child, request)});
    buffer_append(out, buffer_slice(&answer));
    buffer_append_byte(out, '\0');
    buffer_free(&answer);
}

static void child_send(struct channel *channel, const struct message_info *info)
{
    (void)info;
    struct child *child = CONTAINER_OF(channel, struct child, channel);
    struct arena arena = {0};
    struct message message;
    struct rpc_error error;
    struct slice value = json_scan(buffer_slice(&channel->outbox), NULL);
    REQUIRE(value.data != NULL);
    bool is_message = message_read(&arena, value, &message, &error);
    if (is_message && message.kind == MESSAGE_REQUEST) {
        take_request(child, &message);
    } else if (message.kind == MESSAGE_RESPONSE) {
        buffer_append(&child->output, buffer_slice(&child->held));
        buffer_clear(&child->held);
    }
    arena_free(&arena);
    buffer_free(&channel->outbox);
    deferred_add(child->options.deferred_queue, &child->deferred, deliver);
}

static void release(struct deferred *deferred)
{
    struct child *child = CONTAINER_OF(deferred, struct child, deferred);
    buffer_free(&child->output);
    buffer_free(&child->held);
    free(child);
}

static void child_close(struct channel *channel)
{
    struct child *child = CONTAINER_OF(channel, struct child, channel);
    child->closed = true;
    deferred_add(child->options.deferred_queue, &child->deferred, release);
}

struct channel *__wrap_child_open(const struct channel_options *options, struct error *error)
{
    (void)error;
    struct child *child = memory_new(sizeof(*child));
    child->channel = (struct channel){.send = child_send, .close = child_close};
    child->options = *options;
    child->per_request = text_equal(options->service->name, "new");
    return &child->channel;
}
