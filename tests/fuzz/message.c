/* JSON-RPC messages, and the headers that mirror parts of them. */
#include "mcp/message.h"
#include "mcp/param_headers.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>
#include <strings.h>

static const json_t *parse(struct arena *arena, struct slice span)
{
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    return span.data ? arena_json(arena, json_loadb(span.data, span.length, flags, NULL)) : NULL;
}

static bool stands_for(struct arena *arena, struct slice span, const json_t *value)
{
    return span.data ? json_equal(parse(arena, span), value) : !value || json_is_null(value);
}

/* So that a parser that takes the first of two keys, or ignores case, reads what we read. */
static void require_distinct_keys(struct arena *arena, struct slice object)
{
    struct span_member member;
    struct span_member later;
    for (struct slice rest = span_inside(object); span_next_member(&rest, &member);) {
        const char *key = span_text(arena, member.key);
        REQUIRE(key != NULL);
        for (struct slice after = rest; span_next_member(&after, &later);)
            REQUIRE(strcasecmp(key, span_bytes(arena, later.key).data) != 0);
    }
}

static void require_same_reading(struct arena *arena, const struct message *message,
                                 const json_t *whole)
{
    const json_t *params = json_object_get(whole, "params");
    const char *method = json_string_value(json_object_get(whole, "method"));
    REQUIRE(text_equal(json_string_value(json_object_get(whole, "jsonrpc")), "2.0"));
    REQUIRE(stands_for(arena, message->id, json_object_get(whole, "id")));
    REQUIRE(stands_for(arena, message->outcome.result, json_object_get(whole, "result")));
    if (message->kind == MESSAGE_RESPONSE) {
        const json_t *code = json_object_get(json_object_get(whole, "error"), "code");
        REQUIRE(!method && message->outcome.error.code == json_integer_value(code));
        return;
    }
    REQUIRE(text_equal(message->method, method));
    REQUIRE((message->kind == MESSAGE_REQUEST) == (json_object_get(whole, "id") != NULL));
    REQUIRE(stands_for(arena, message->params, params));
    REQUIRE(stands_for(arena, message->meta, json_object_get(params, "_meta")));
}

static void require_round_trip(struct arena *arena, const struct message *message)
{
    struct buffer *out = fuzz_buffer(arena);
    if (message->kind == MESSAGE_RESPONSE)
        message_write_response(out, message->id, &message->outcome);
    else
        message_write_request(out, message->id, message->method, message->params);
    struct message again;
    struct rpc_error error;
    REQUIRE(message_read(arena, json_scan(buffer_slice(out), NULL), &again, &error));
    REQUIRE(again.kind == message->kind && slice_equal(again.id, message->id));
    REQUIRE(slice_equal(slice_of(again.method), slice_of(message->method)));
    REQUIRE(slice_equal(again.params, message->params));
    REQUIRE(slice_equal(again.outcome.result, message->outcome.result));
    REQUIRE(slice_equal(again.outcome.error.data, message->outcome.error.data));
}

void fuzz_message(struct arena *arena, struct slice input)
{
    struct slice span = json_scan(input, NULL);
    struct message message;
    struct rpc_error error = {0};
    if (!span.data)
        return;
    if (!message_read(arena, span, &message, &error)) {
        struct buffer *out = fuzz_buffer(arena);
        message_write_response(out, message.id, &(struct outcome){.error = error});
        REQUIRE(error.code && error.message && json_scan(buffer_slice(out), NULL).data);
        return;
    }
    require_distinct_keys(arena, span);
    require_distinct_keys(arena, message.params);
    require_distinct_keys(arena, message.meta);
    require_round_trip(arena, &message);
    const json_t *whole = parse(arena, span); /* json.c shows when jansson alone refuses */
    if (whole)
        require_same_reading(arena, &message, whole);
}

static bool fits_in_a_header(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((*at < ' ' || *at > '~') && *at != '\t')
            return false;
    return slice_trim(slice_of(text)).length == strlen(text);
}

static void check_param_header_value(struct arena *arena, struct slice value, const char *offered)
{
    enum span_type type = span_type(value);
    const char *header = param_header_encode(arena, value);
    REQUIRE(!header == (type < SPAN_FALSE || type > SPAN_STRING));
    REQUIRE(!header || (fits_in_a_header(header) && param_header_matches(arena, header, value)));
    if (!param_header_matches(arena, offered, value))
        return;
    REQUIRE(header != NULL);
    if (slice_starts_with(slice_of(offered), "=?base64?"))
        return;
    REQUIRE(type == SPAN_NUMBER || text_equal(offered, header));
}

/* Parts: a tool's definition, its arguments, and a header's value. */
void fuzz_param_headers(struct arena *arena, struct slice input)
{
    struct slice definition = json_scan(fuzz_part(arena, &input), NULL);
    struct slice arguments = json_scan(fuzz_part(arena, &input), NULL);
    const char *offered = fuzz_text(arena, &input);
    check_param_header_value(arena, arguments, offered);

    struct param_header *params = NULL;
    REQUIRE(!param_headers_read(arena, definition, arguments, &params) || !params);
    for (const struct param_header *param = params; param; param = param->next) {
        REQUIRE(fits_in_a_header(param->header) && !strpbrk(param->header, " \t:"));
        for (const struct param_header *other = param->next; other; other = other->next)
            REQUIRE(strcasecmp(param->header, other->header) != 0);
        REQUIRE(!param->value.data || (param->value.data > arguments.data &&
                                       param->value.data < arguments.data + arguments.length));
        check_param_header_value(arena, param->value, offered);
    }
}
