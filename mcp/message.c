#include "mcp/message.h"

#include "core/base/memory.h"
#include "core/json/write.h"
#include "mcp/keys.h"
#include "mcp/protocol.h"

enum {
    KEY_JSONRPC,
    KEY_ID,
    KEY_METHOD,
    KEY_PARAMS,
    KEY_RESULT,
    KEY_ERROR
};

static const char *const envelope_keys[] = {
    [KEY_JSONRPC] = "jsonrpc",
    [KEY_ID] = "id",
    [KEY_METHOD] = "method",
    [KEY_PARAMS] = "params",
    [KEY_RESULT] = "result",
    [KEY_ERROR] = "error",
    NULL,
};

/* What the gate or the relay decides on, rewrites or removes. "_meta" is first. */
static const char *const params_keys[] = {
    "_meta",           "name",       "uri",           "arguments",
    "cursor",          "ref",        "level",         "task",
    "taskId",          "requestId",  "progressToken", "inputResponses",
    "requestState",    "clientInfo", "capabilities",  "notifications",
    "protocolVersion", NULL,
};

static const char *const meta_keys[] = {
    "progressToken",
    META_VERSION,
    META_CAPABILITIES,
    META_CLIENT_INFO,
    META_LOG_LEVEL,
    META_SUBSCRIPTION_ID,
    "io.modelcontextprotocol/related-task",
    NULL,
};

static bool refuse(struct rpc_error *error, enum rpc_code code, const char *message)
{
    *error = (struct rpc_error){.code = code, .message = message};
    return false;
}

static bool refuse_ambiguous(struct arena *arena, struct rpc_error *error, const char *place,
                             const char *problem)
{
    return refuse(error, RPC_INVALID_REQUEST, arena_format(arena, "In %s, %s", place, problem));
}

/* Many serialisers write null for a member that has no value. */
static struct slice unless_null(struct slice value)
{
    return span_type(value) == SPAN_NULL ? SLICE_ABSENT : value;
}

static bool is_object_or_absent(struct slice value)
{
    return !value.data || span_type(value) == SPAN_OBJECT;
}

static bool read_params(struct arena *arena, struct slice params, struct message *message,
                        struct rpc_error *error)
{
    if (!is_object_or_absent(params))
        return refuse(error, RPC_INVALID_PARAMS, "\"params\" must be an object");
    struct slice values[COUNT_OF(params_keys)];
    const char *problem = keys_read(arena, params, params_keys, values);
    if (problem)
        return refuse_ambiguous(arena, error, "\"params\"", problem);

    struct slice meta = unless_null(values[0]);
    if (!is_object_or_absent(meta))
        return refuse(error, RPC_INVALID_PARAMS, "\"_meta\" must be an object");
    problem = keys_read(arena, meta, meta_keys, NULL);
    if (problem)
        return refuse_ambiguous(arena, error, "\"_meta\"", problem);
    message->params = params;
    message->meta = meta;
    return true;
}

static bool read_request(struct arena *arena, const struct slice *envelope, struct message *message,
                         struct rpc_error *error)
{
    if (envelope[KEY_ID].data && !message->id.data)
        return refuse(error, RPC_INVALID_REQUEST, "\"id\" must be a string or a number");
    if (unless_null(envelope[KEY_RESULT]).data || unless_null(envelope[KEY_ERROR]).data)
        return refuse(error, RPC_INVALID_REQUEST, "A request cannot have \"result\" or \"error\"");
    message->method = span_text(arena, envelope[KEY_METHOD]);
    if (!message->method)
        return refuse(error, RPC_INVALID_REQUEST, "\"method\" must be text");
    return read_params(arena, unless_null(envelope[KEY_PARAMS]), message, error);
}

static bool read_failure(struct arena *arena, struct slice value, struct rpc_error *failure)
{
    failure->message = span_bytes(arena, span_get(value, "message")).data;
    failure->data = span_get(value, "data");
    return failure->message && span_integer(span_get(value, "code"), &failure->code);
}

static bool read_response(struct arena *arena, const struct slice *envelope,
                          struct message *message, struct rpc_error *error)
{
    struct slice result = unless_null(envelope[KEY_RESULT]);
    struct slice failure = unless_null(envelope[KEY_ERROR]);
    if (!result.data == !failure.data)
        return refuse(error, RPC_INVALID_REQUEST,
                      "A message needs exactly one of \"method\", \"result\" and \"error\"");
    /* JSON-RPC 2.0 §5: only an error may lack the id, when its request's was unreadable. */
    if (!message->id.data && (result.data || unless_null(envelope[KEY_ID]).data))
        return refuse(error, RPC_INVALID_REQUEST, "\"id\" must be a string or a number");
    if (!is_object_or_absent(result))
        return refuse(error, RPC_INVALID_REQUEST, "\"result\" must be an object");
    if (failure.data && !read_failure(arena, failure, &message->outcome.error))
        return refuse(error, RPC_INVALID_REQUEST,
                      "\"error\" needs an integer \"code\" and a string \"message\"");
    message->outcome.result = result;
    return true;
}

bool message_read(struct arena *arena, struct slice value, struct message *message,
                  struct rpc_error *error)
{
    *message = (struct message){.kind = MESSAGE_REQUEST};
    if (span_type(value) != SPAN_OBJECT)
        return refuse(error, RPC_INVALID_REQUEST, "A JSON-RPC message must be an object");

    struct slice envelope[COUNT_OF(envelope_keys)];
    const char *problem = keys_read(arena, value, envelope_keys, envelope);
    enum span_type id_type = span_type(envelope[KEY_ID]);
    if (id_type == SPAN_STRING || id_type == SPAN_NUMBER)
        message->id = envelope[KEY_ID];
    if (!envelope[KEY_METHOD].data)
        message->kind = MESSAGE_RESPONSE;
    else if (id_type == SPAN_ABSENT)
        message->kind = MESSAGE_NOTIFICATION;

    if (problem)
        return refuse_ambiguous(arena, error, "the message", problem);
    if (!span_is(envelope[KEY_JSONRPC], "2.0"))
        return refuse(error, RPC_INVALID_REQUEST, "\"jsonrpc\" must be \"2.0\"");
    if (message->kind == MESSAGE_RESPONSE)
        return read_response(arena, envelope, message, error);
    return read_request(arena, envelope, message, error);
}

void message_write_request(struct buffer *out, struct slice id, const char *method,
                           struct slice params)
{
    write_object(out, NULL);
    write_text(out, "jsonrpc", "2.0");
    write_span(out, "id", id);
    write_text(out, "method", method);
    write_span(out, "params", params);
    write_object_end(out);
}

void message_write_response(struct buffer *out, struct slice id, const struct outcome *outcome)
{
    write_object(out, NULL);
    write_text(out, "jsonrpc", "2.0");
    write_span(out, "id", id.data ? id : SLICE("null"));
    if (outcome->result.data) {
        write_span(out, "result", outcome->result);
    } else {
        write_object(out, "error");
        write_integer(out, "code", outcome->error.code);
        write_text(out, "message", outcome->error.message ? outcome->error.message : "");
        write_span(out, "data", outcome->error.data);
        write_object_end(out);
    }
    write_object_end(out);
}
