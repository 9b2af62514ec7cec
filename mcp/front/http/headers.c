#include "mcp/front/http/headers.h"

#include "mcp/front/http/methods.h"
#include "mcp/param_headers.h"

struct rpc_error headers_check_version(const struct http_request *request)
{
    struct slice version = slice_of(http_header(request, HEADER_VERSION));
    if (!version.data || revision_named(version) || slice_is(version, VERSION_PER_REQUEST))
        return RPC_OK;
    return era_unsupported_version(request->arena, version);
}

static struct rpc_error mismatch(struct arena *arena, const char *name, const char *sent)
{
    const char *message =
        sent ? arena_format(arena, "Header mismatch: %s is \"%.128s\", which the body does not say",
                            name, sent)
             : arena_format(arena, "Header mismatch: %s is missing", name);
    return RPC_ERROR(RPC_HEADER_MISMATCH, message);
}

/* A header must be present exactly when the body has the value that it repeats. */
static struct rpc_error check_param_header(const struct http_request *request, struct arena *arena,
                                           const char *name, struct slice value)
{
    const char *sent = http_header(request, name);
    enum span_type type = span_type(value);
    bool has_header_form = type != SPAN_ABSENT && type != SPAN_NULL && type < SPAN_ARRAY;
    if (sent ? param_header_matches(arena, sent, value) : !has_header_form)
        return RPC_OK;
    return mismatch(arena, name, sent);
}

static struct rpc_error check_standard_headers(const struct http_request *request,
                                               struct arena *arena, const struct message *message,
                                               const struct envelope *envelope)
{
    const char *version = http_header(request, HEADER_VERSION);
    if (!version || !span_is(envelope->version, version))
        return mismatch(arena, HEADER_VERSION, version);
    const char *method = http_header(request, "Mcp-Method");
    if (!text_equal(method, message->method))
        return mismatch(arena, "Mcp-Method", method);
    const char *key = param_header_name_key(message->method);
    return key ? check_param_header(request, arena, "Mcp-Name", span_get(message->params, key))
               : RPC_OK;
}

struct rpc_error headers_check_request(const struct http_request *request, struct arena *arena,
                                       const struct message *message,
                                       const struct envelope *envelope)
{
    struct rpc_error error = envelope_check_form(envelope);
    /* This may be a handshake client with a revision that we lack. Some look for these words. */
    if (!envelope->present && rpc_failed(headers_check_version(request)))
        error.message = arena_format(arena, "Unsupported protocol version \"%.64s\"; %s",
                                     http_header(request, HEADER_VERSION), error.message);
    if (!rpc_failed(error))
        error = check_standard_headers(request, arena, message, envelope);
    return rpc_failed(error) ? error : envelope_check_version(arena, envelope);
}

struct rpc_error headers_check_arguments(const struct http_request *request, struct arena *arena,
                                         const struct message *message, struct slice definition)
{
    struct param_header *param;
    param_headers_read(arena, definition, SLICE_ABSENT, &param);
    if (!param) /* few tools have any, and finding the arguments is a walk over them */
        return RPC_OK;
    const char *problem =
        param_headers_read(arena, definition, span_get(message->params, "arguments"), &param);
    if (problem)
        return RPC_ERROR(RPC_HEADER_MISMATCH,
                         arena_format(arena, "Header mismatch: in the arguments, %s", problem));
    struct rpc_error error = RPC_OK;
    for (; param && !rpc_failed(error); param = param->next)
        error = check_param_header(request, arena, param->header, param->value);
    return error;
}
