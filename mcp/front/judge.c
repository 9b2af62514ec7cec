#include "mcp/front/judge.h"

#include "core/policy/scope.h"
#include "mcp/front/method.h"
#include "mcp/param_headers.h"
#include "store/oauth/step_up.h"

/* Of a name that the client chose, where it is quoted or stored. */
#define QUOTED "%.128s"

/* Sets the need, and the tool's definition if the backend lists it. */
static struct rpc_error find_need(struct request *request, const struct catalogue *catalogue,
                                  struct slice *definition)
{
    request->need.scopes = request->method->scope;
    if (!(request->method->traits & METHOD_CALLS_TOOL))
        return RPC_OK;
    if (!request->need.tool)
        return RPC_ERROR(RPC_INVALID_PARAMS, "tools/call needs \"name\", a string");
    const struct catalogue_tool *tool = catalogue_find_tool(catalogue, request->need.tool);
    if (tool) {
        request->need.listed = true;
        request->need.read_only = tool->read_only;
        *definition = tool->definition;
    }
    return RPC_OK;
}

static const char *subject_of(const struct request *request)
{
    const char *name = request->need.tool ? request->need.tool : request->message.method;
    return arena_format(&request->submission->arena, QUOTED, name);
}

/* A hidden tool is refused in the words used for one that does not exist. */
static void deny(struct request *request)
{
    struct submission *submission = request->submission;
    const char *subject = subject_of(request);
    auth_context_audit(
        submission->front->environment, &submission->auth, "call.refused",
        arena_format(&submission->arena, "%s is not allowed by the policy", subject));
    struct rpc_error error = {RPC_INVALID_PARAMS, "Unknown tool: ", SLICE_ABSENT};
    if (!request->need.tool)
        error = RPC_ERROR(RPC_METHOD_NOT_FOUND, "Method not available to this account: ");
    error.message = arena_format(&submission->arena, "%s%s", error.message, subject);
    request_refuse(request, error);
}

/* The consent page reads the note, to say why it is being shown again. */
static void ask_for_step_up(struct request *request)
{
    struct submission *submission = request->submission;
    const struct mcp_environment *environment = submission->front->environment;
    const struct auth_context *auth = &submission->auth;
    submission->obstacle = OBSTACLE_SCOPE;
    submission->needed |= permission_scopes(auth->service, &request->need);

    struct refusal refusal = {
        .user_id = auth->principal.user_id,
        .client_id = auth->principal.client_id,
        .service = auth->service->name,
        .scope = scope_names(&submission->arena, auth->service, submission->needed & ~auth->held),
        .what = subject_of(request),
    };
    if (refusal.user_id && refusal.client_id)
        store_note_refusal_later(environment->store, &refusal);
    auth_context_audit(
        environment, auth, "call.refused",
        arena_format(&submission->arena, "%s needs %s", refusal.what, refusal.scope));
}

/* A per-request client is not shown a tool with invalid x-mcp-header marks. */
static bool is_left_out(const struct request *request, struct slice definition)
{
    struct submission *submission = request->submission;
    struct param_header *params;
    return submission->caller.era == ERA_PER_REQUEST &&
           param_headers_read(&submission->arena, definition, SLICE_ABSENT, &params) != NULL;
}

static void judge_request(struct request *request, const struct catalogue *catalogue)
{
    struct submission *submission = request->submission;
    struct slice definition = SLICE_ABSENT;
    struct rpc_error error = find_need(request, catalogue, &definition);
    if (rpc_failed(error)) {
        request_refuse(request, error);
        return;
    }
    enum permission permission = permission_of(&submission->auth, &request->need);
    if (permission == PERMISSION_DENIED || is_left_out(request, definition)) {
        deny(request);
    } else if (permission == PERMISSION_STEP_UP) {
        ask_for_step_up(request);
    } else if (definition.data && submission->transport->check_call) {
        error = submission->transport->check_call(request, definition);
        if (rpc_failed(error))
            request_refuse(request, error);
    }
}

/* Whether the tool turns out to be read-only is all that the catalogue can add to a scope. */
bool judge_may_ask_for_scope(const struct submission *submission)
{
    for (size_t i = 0; i < submission->count; i++) {
        const struct request *request = &submission->requests[i];
        struct need need = {request->method->scope, request->need.tool, .listed = true};
        if (permission_of(&submission->auth, &need) == PERMISSION_STEP_UP)
            return true;
        need.read_only = true;
        if (permission_of(&submission->auth, &need) == PERMISSION_STEP_UP)
            return true;
    }
    return false;
}

void judge_submission(struct submission *submission, const struct catalogue *catalogue)
{
    for (size_t i = 0; i < submission->count; i++)
        if (submission->requests[i].state == REQUEST_WAITING)
            judge_request(&submission->requests[i], catalogue);
    if (submission->obstacle != OBSTACLE_SCOPE)
        return;
    for (size_t i = 0; i < submission->count; i++)
        request_refuse(&submission->requests[i],
                       RPC_ERROR(RPC_INVALID_REQUEST, "The access token lacks a scope"));
}
