#include "mcp/front/result.h"

#include "core/json/write.h"
#include "mcp/front/method.h"
#include "mcp/front/submission.h"
#include "mcp/param_headers.h"

/* Room for the envelope and the added members, so that a large result is copied only once. */
#define ADDED_BYTES 256

static bool is_handshake(const struct submission *submission)
{
    return submission->caller.era == ERA_HANDSHAKE;
}

/* A client of the older era in front of a backend of the newer. */
static bool is_downgrade(const struct request *request)
{
    return is_handshake(request->submission) && request->backend_era == ERA_PER_REQUEST;
}

static struct rpc_error error_for_handshake(const struct request *request, struct rpc_error error)
{
    switch (error.code) {
    case RPC_INVALID_PARAMS:
        if (is_downgrade(request) && text_equal(request->message.method, "resources/read") &&
            span_type(span_get(request->message.params, "uri")) == SPAN_STRING)
            error.code = RPC_RESOURCE_NOT_FOUND;
        return error;
    case RPC_MISSING_CAPABILITY:
        return RPC_ERROR(RPC_INVALID_REQUEST, error.message);
    case RPC_HEADER_MISMATCH:
    case RPC_UNSUPPORTED_VERSION:
        return RPC_ERROR(RPC_INTERNAL_ERROR, "The backend refused the form of the request");
    default:
        return error;
    }
}

static struct slice data_naming_uri(const struct request *request)
{
    struct buffer data = {0};
    write_object(&data, NULL);
    write_span(&data, "uri", span_get(request->message.params, "uri"));
    write_object_end(&data);
    struct slice kept = arena_slice(&request->submission->arena, buffer_slice(&data));
    buffer_free(&data);
    return kept;
}

/* The per-request era retired these two codes, and forbids sending them. */
static struct rpc_error error_for_per_request(const struct request *request, struct rpc_error error)
{
    if (error.code == RPC_RESOURCE_NOT_FOUND) {
        error.code = RPC_INVALID_PARAMS;
        if (!error.data.data)
            error.data = data_naming_uri(request);
    } else if (error.code == RPC_URL_ELICITATION) {
        error.code = RPC_INTERNAL_ERROR;
    }
    return error;
}

static bool has_valid_marks(struct submission *submission, struct slice definition)
{
    struct param_header *params;
    const char *problem = param_headers_read(&submission->arena, definition, SLICE_ABSENT, &params);
    if (problem)
        log_warning(submission->front->environment->log, "%s: tool \"%.128s\" is left out: %s",
                    submission->auth.service->name,
                    span_text(&submission->arena, span_get(definition, "name")), problem);
    return !problem;
}

/* A bundle has asked the gate about each tool already, under its member's name for it. */
static bool is_shown(struct submission *submission, struct slice definition)
{
    if (!submission->auth.service->members) {
        struct catalogue_tool tool = catalogue_read_tool(&submission->arena, definition);
        if (!authorize_listing(&submission->auth, &tool))
            return false;
    }
    return is_handshake(submission) || has_valid_marks(submission, definition);
}

/*
 * Structured output had to be an object in the handshake era, and its clients reject a whole list
 * or result over one that is not. They get such output under "result", with no schema.
 */
static void write_tool(struct buffer *out, const struct request *request, struct slice definition)
{
    static const char *const without_schema[] = {"outputSchema", NULL};
    if (!is_downgrade(request) ||
        span_is(span_get(span_get(definition, "outputSchema"), "type"), "object")) {
        write_span(out, NULL, definition);
        return;
    }
    write_object(out, NULL);
    write_members(out, definition, without_schema);
    write_object_end(out);
}

static void write_wrapped_output(struct buffer *out, struct slice output)
{
    write_object(out, "structuredContent");
    write_span(out, "result", output);
    write_object_end(out);
}

static void write_tools(struct buffer *out, const struct request *request, struct slice tools)
{
    write_array(out, "tools");
    struct slice definition;
    for (struct slice rest = span_inside(tools); span_next_element(&rest, &definition);)
        if (is_shown(request->submission, definition))
            write_tool(out, request, definition);
    write_array_end(out);
}

/* The members of a result that depend on the era, set aside while the others are copied. */
struct era_members {
    struct slice type;
    struct slice ttl;
    struct slice meta;
    bool has_cache_scope;
    bool is_error;
};

/* A client would ask for the same page for ever. */
static bool repeats_cursor(const struct request *request, const struct span_member *member)
{
    return request->method->traits & METHOD_CACHEABLE && span_is(member->key, "nextCursor") &&
           slice_equal(member->value, span_get(request->message.params, "cursor")) &&
           span_get(request->message.params, "cursor").data;
}

static struct era_members copy_members(struct buffer *out, const struct request *request,
                                       struct slice result)
{
    unsigned traits = request->method->traits;
    struct era_members members = {0};
    struct span_member member;
    for (struct slice rest = span_inside(result); span_next_member(&rest, &member);) {
        if (span_is(member.key, "isError"))
            members.is_error = span_type(member.value) == SPAN_TRUE;

        if (span_is(member.key, "resultType"))
            members.type = member.value;
        else if (span_is(member.key, "_meta"))
            members.meta = member.value;
        else if (span_is(member.key, "cacheScope"))
            members.has_cache_scope = true;
        else if (traits & METHOD_CACHEABLE && span_is(member.key, "ttlMs"))
            members.ttl = member.value;
        else if (repeats_cursor(request, &member))
            continue;
        else if (traits & METHOD_LISTS_TOOLS && span_is(member.key, "tools"))
            write_tools(out, request, member.value);
        else if (is_downgrade(request) && span_is(member.key, "structuredContent") &&
                 span_type(member.value) != SPAN_OBJECT)
            write_wrapped_output(out, member.value);
        else
            write_member(out, &member);
    }
    return members;
}

static bool is_reserved(struct slice key)
{
    return span_is(key, META_SERVER_INFO) || span_is(key, META_SUBSCRIPTION_ID);
}

static void finish_for_handshake(struct buffer *out, const struct era_members *members)
{
    bool opened = false;
    struct span_member member;
    for (struct slice rest = span_inside(members->meta); span_next_member(&rest, &member);) {
        if (is_reserved(member.key))
            continue;
        if (!opened)
            write_object(out, "_meta");
        opened = true;
        write_member(out, &member);
    }
    if (opened)
        write_object_end(out);
}

/* Every result is private: it was fetched with one user's token, whatever the backend says. */
static void finish_for_per_request(struct buffer *out, const struct request *request,
                                   const struct era_members *members)
{
    static const char *const replaced[] = {META_SERVER_INFO, NULL};
    bool complete = !members->type.data || span_is(members->type, "complete");
    bool cacheable = complete && request->method->traits & METHOD_CACHEABLE;
    write_span(out, "resultType", complete ? SLICE("\"complete\"") : members->type);
    if (cacheable) {
        int64_t ttl;
        write_integer(out, "ttlMs", span_integer(members->ttl, &ttl) && ttl > 0 ? ttl : 0);
    }
    if (cacheable || (complete && members->has_cache_scope))
        write_text(out, "cacheScope", "private");
    write_object(out, "_meta");
    write_members(out, members->meta, replaced);
    write_span(out, META_SERVER_INFO, request->submission->server_info);
    write_object_end(out);
}

struct written result_write(struct buffer *out, const struct request *request,
                            const struct outcome *outcome)
{
    const struct submission *submission = request->submission;
    if (!outcome->result.data) {
        struct rpc_error error = is_handshake(submission)
                                     ? error_for_handshake(request, outcome->error)
                                     : error_for_per_request(request, outcome->error);
        message_write_response(out, request->message.id, &(struct outcome){.error = error});
        return (struct written){error.code, "error"};
    }

    buffer_reserve(out, outcome->result.length + request->message.id.length +
                            submission->server_info.length + ADDED_BYTES);
    write_object(out, NULL);
    write_text(out, "jsonrpc", "2.0");
    write_span(out, "id", request->message.id);
    write_object(out, "result");
    struct era_members members = copy_members(out, request, outcome->result);
    if (is_handshake(submission))
        finish_for_handshake(out, &members);
    else
        finish_for_per_request(out, request, &members);
    write_object_end(out);
    write_object_end(out);

    if (span_is(members.type, "input_required"))
        return (struct written){0, "input_required"};
    return (struct written){0, members.is_error ? "tool_error" : "ok"};
}
