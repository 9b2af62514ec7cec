#include "mcp/front/authorize_submission.h"

#include "core/policy/scope.h"
#include "mcp/front/method.h"
#include "mcp/param_headers.h"
#include "store/oauth/refusals.h"

/* Bounds a name that the client chose, wherever it is quoted or stored. */
#define QUOTED "%.128s"

/* A tool's name as the client sent it, which in a bundle is not the one that the gate judges. */
static const char *subject_of(const struct request *request)
{
    struct arena *arena = &request->submission->arena;
    const struct message *message = &request->message;
    return arena_format(arena, QUOTED,
                        request->requirement.tool
                            ? span_text(arena, span_get(message->params, "name"))
                            : message->method);
}

/* A hidden tool is refused in the words used for one that does not exist. */
static void deny(struct request *request)
{
    struct submission *submission = request->submission;
    const char *subject = subject_of(request);
    request_audit_refusal(
        request, arena_format(&submission->arena, "%s is not allowed by the policy", subject));
    struct rpc_error error = {RPC_INVALID_PARAMS, "Unknown tool: ", SLICE_ABSENT};
    if (!request->requirement.tool)
        error = RPC_ERROR(RPC_METHOD_NOT_FOUND, "Method not available to this account: ");
    error.message = arena_format(&submission->arena, "%s%s", error.message, subject);
    request_refuse(request, error);
}

/* The refusal is stored, so that the pages can offer the user what the call lacked. */
static void ask_for_step_up(struct request *request)
{
    struct submission *submission = request->submission;
    const struct mcp_environment *environment = submission->front->environment;
    const struct auth_context *auth = &submission->auth;
    submission->obstacle = OBSTACLE_SCOPE;
    submission->needed |= required_scopes(auth, &request->requirement);

    const char *what = subject_of(request);
    const char *missing =
        scope_names(&submission->arena, auth->service, submission->needed & ~auth->held);
    if (auth->principal.user_id && auth->principal.client_id)
        store_note_refusal_later(environment->store, auth->grant_id, missing, what);
    request_audit_refusal(request, arena_format(&submission->arena, "%s needs %s", what, missing));
}

/* A per-request client is not shown a tool with invalid x-mcp-header marks. */
static bool is_left_out(const struct request *request, struct slice definition)
{
    struct submission *submission = request->submission;
    struct param_header *params;
    return submission->caller.era == ERA_PER_REQUEST &&
           param_headers_read(&submission->arena, definition, SLICE_ABSENT, &params) != NULL;
}

static void authorize_request(struct request *request, const struct catalogue *catalogue)
{
    struct submission *submission = request->submission;
    struct slice definition = SLICE_ABSENT;
    if (request->requirement.tool) {
        definition = requirement_read_catalogue(&request->requirement, catalogue);
    } else if (request->method->traits & METHOD_CALLS_TOOL) {
        request_refuse(request,
                       RPC_ERROR(RPC_INVALID_PARAMS, "tools/call needs \"name\", a string"));
        return;
    }
    enum permission permission = authorize_call(&submission->auth, &request->requirement);
    if (permission == PERMISSION_DENIED || is_left_out(request, definition)) {
        deny(request);
    } else if (permission == PERMISSION_STEP_UP) {
        ask_for_step_up(request);
    } else if (definition.data && submission->transport->check_call) {
        struct rpc_error error = submission->transport->check_call(request, definition);
        if (rpc_failed(error))
            request_refuse(request, error);
    }
}

bool submission_may_need_step_up(const struct submission *submission)
{
    for (size_t i = 0; i < submission->count; i++)
        if (authorization_may_need_step_up(&submission->auth, &submission->requests[i].requirement))
            return true;
    return false;
}

void authorize_submission(struct submission *submission, const struct catalogue *catalogue)
{
    for (size_t i = 0; i < submission->count; i++)
        if (submission->requests[i].state == REQUEST_WAITING)
            authorize_request(&submission->requests[i],
                              request_catalogue(&submission->requests[i], catalogue));
    if (submission->obstacle != OBSTACLE_SCOPE)
        return;
    for (size_t i = 0; i < submission->count; i++)
        request_refuse(&submission->requests[i],
                       RPC_ERROR(RPC_INVALID_REQUEST, "The access token lacks a scope"));
}
