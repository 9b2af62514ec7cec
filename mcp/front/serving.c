/* A submission from its start: room for its calls, its lease, its catalogue, and then the gate. */
#include "core/policy/scope.h"
#include "mcp/front/authorize_submission.h"
#include "mcp/front/listen.h"
#include "mcp/front/method.h"

static bool allows_served_requests(const struct submission *submission,
                                   const struct auth_context *auth)
{
    struct arena arena = {0};
    struct caller caller = front_caller(&arena, auth);
    bool allowed = true;
    for (size_t i = 0; allowed && i < submission->count; i++) {
        const struct request *request = &submission->requests[i];
        allowed = request->state != REQUEST_SERVED ||
                  (authorize_call(auth, &request->requirement) == PERMISSION_GRANTED &&
                   backends_still_allow(&request->call, &caller));
    }
    arena_free(&arena);
    return allowed;
}

/* What a request needs is not known while it waits for the catalogue. */
bool submission_may_be_ended_by(const struct submission *submission,
                                const struct auth_context *auth)
{
    return submission->looking_up
               ? scope_covers(auth->held, scope_parse(auth->service, submission->caller.scope))
               : allows_served_requests(submission, auth);
}

static bool lease_allows(struct lease *lease, const struct auth_context *now)
{
    struct submission *submission = CONTAINER_OF(lease, struct submission, lease);
    if (submission->requests->listen)
        listen_follow_scope(submission->requests, now);
    /* The check after a repeated look-up uses rows from before it, and would miss this change. */
    return submission->reading.generation ? submission_may_be_ended_by(submission, now)
                                          : allows_served_requests(submission, now);
}

static void lease_ended(struct lease *lease, struct ending ending)
{
    submission_end(CONTAINER_OF(lease, struct submission, lease), ending);
}

static void fail_all(struct submission *submission, struct rpc_error error)
{
    for (size_t i = 0; i < submission->count; i++)
        request_fail(&submission->requests[i], error);
}

static void serve_all(struct submission *submission, const struct catalogue *catalogue)
{
    authorize_submission(submission, catalogue);
    for (size_t i = 0; i < submission->count; i++) {
        struct request *request = &submission->requests[i];
        if (request->state != REQUEST_WAITING)
            continue;
        request->state = REQUEST_SERVED;
        request->method->serve(request, request_catalogue(request, catalogue));
        if (request->message.kind != MESSAGE_REQUEST)
            request->state = REQUEST_DONE;
    }
    for (size_t i = 0; i < submission->count; i++) {
        if (submission->requests[i].state == REQUEST_SERVED) {
            submission->transport->waiting(submission);
            return;
        }
    }
}

struct rpc_error submission_check_auth_again(struct submission *submission, struct reading *reading)
{
    struct auth_context now;
    enum verdict verdict = lease_check(submission->front->leases, reading, &submission->arena,
                                       &submission->lease, &now);
    if (verdict != VERDICT_VALID)
        return RPC_ERROR(RPC_CANCELLED, verdict_reason(verdict));
    /* The lease compares with these as they were at admission. */
    now.expires_at = submission->auth.expires_at;
    now.withdrawals = submission->auth.withdrawals;
    submission->auth = auth_context_keep(&submission->arena, &now);
    submission->caller.scope = scope_names(&submission->arena, now.service, now.held);
    return RPC_OK;
}

static void look_up(struct submission *submission);

/* Nothing has been sent to a backend that was replaced while it started, so the new one serves. */
static bool follow_reload(struct submission *submission)
{
    struct caller *caller = &submission->caller;
    const struct auth_context *auth = &submission->auth;
    bool same_backend =
        text_equal(caller->service->backend.fingerprint, auth->service->backend.fingerprint);
    /* A bundle outlasts a change of its members. */
    if (caller->service->members ? caller->service == auth->service : same_backend)
        return false;
    caller->policy = auth->policy;
    caller->service = auth->service;
    submission->has_looked_up = false;
    reading_end(&submission->reading);
    return true;
}

/* A catalogue lasts only for its callback, so it is looked up again when the reading is ready. */
static void wait_for_reading(struct submission *submission, const struct rpc_error *failure)
{
    submission->looking_up = true;
    submission->has_looked_up = false;
    submission->failure = failure ? *failure : RPC_OK;
    submission->failure.message = arena_string(&submission->arena, submission->failure.message);
    submission->failure.data = arena_slice(&submission->arena, submission->failure.data);
}

static void catalogue_ready(struct lookup *lookup, const struct catalogue *catalogue,
                            const struct rpc_error *failure)
{
    struct submission *submission = CONTAINER_OF(lookup, struct submission, lookup);
    bool waited = submission->looking_up;
    submission->looking_up = false;
    submission->has_looked_up = true;
    submission_hold(submission);
    /* A backend can take minutes to start, and the caller may have lost access by then. */
    struct rpc_error error =
        waited ? submission_check_auth_again(submission, &submission->reading) : RPC_OK;
    if (reading_is_waiting(&submission->reading)) {
        wait_for_reading(submission, catalogue ? NULL : failure);
    } else if (rpc_failed(error)) {
        fail_all(submission, error);
    } else if (waited && follow_reload(submission)) {
        look_up(submission);
    } else if (catalogue) {
        if (submission->caller.era == ERA_PER_REQUEST)
            submission->server_info = arena_slice(&submission->arena, catalogue->server_info);
        for (size_t i = 0; i < submission->count; i++)
            request_take_catalogue(&submission->requests[i], catalogue);
        serve_all(submission, catalogue);
    } else {
        fail_all(submission, *failure);
    }
    submission_release(submission);
}

/* A look-up can be slow, so it is repeated only once the check has all its rows. */
static void auth_was_read(struct reading *reading)
{
    struct submission *submission = CONTAINER_OF(reading, struct submission, reading);
    struct rpc_error error = submission_check_auth_again(submission, reading);
    if (reading_is_waiting(reading))
        return;
    if (!rpc_failed(error))
        error = submission->failure;
    submission_hold(submission);
    if (rpc_failed(error))
        catalogue_ready(&submission->lookup, NULL, &error);
    else
        look_up(submission);
    submission_release(submission);
}

static bool any_method_has(const struct submission *submission, enum method_trait trait)
{
    for (size_t i = 0; i < submission->count; i++)
        if (submission->requests[i].method->traits & trait)
            return true;
    return false;
}

static void look_up(struct submission *submission)
{
    submission->lookup = (struct lookup){
        .caller = &submission->caller,
        .identity_only = !any_method_has(submission, METHOD_CALLS_TOOL),
        .ready = catalogue_ready,
    };
    if (submission->caller.service->members) {
        struct message *messages =
            arena_array(&submission->arena, submission->count, sizeof *messages);
        for (size_t i = 0; i < submission->count; i++)
            messages[i] = submission->requests[i].message;
        submission->lookup.messages = messages;
        submission->lookup.message_count = submission->count;
    }
    backends_look_up(submission->front->backends, &submission->lookup);
    submission->looking_up = !submission->has_looked_up;
    if (submission->looking_up && submission->transport->loading)
        submission->transport->loading(submission);
}

static void join_session(struct submission *submission, struct session *session)
{
    list_append(&session->submissions, &submission->link);
    if (submission->caller.era != ERA_HANDSHAKE)
        return;
    submission->log_level = session->log_level;
    /* Some clients skip notifications/initialized; their first real request counts instead. */
    if (any_method_has(submission, METHOD_NEEDS_BACKEND) &&
        !submission_is(submission, "initialize"))
        session->ready = true;
    session_use(session, &submission->auth);
}

/* A per-request client answers a question by sending its call again. */
static bool starts_work(const struct message *message, enum era era)
{
    bool is_retry = era == ERA_PER_REQUEST && (span_get(message->params, "requestState").data ||
                                               span_get(message->params, "inputResponses").data);
    return message->kind == MESSAGE_REQUEST && !is_retry &&
           !(method_of(message, era)->traits & METHOD_WHILE_STOPPING);
}

/* Answers and cancellations are never refused, because they are what ends a user's calls. */
static struct overload take_room(struct submission *submission)
{
    int64_t calls = submission_count_calls(submission);
    if (calls == 0)
        return (struct overload){0};
    for (size_t i = 0; submission->front->stopping && i < submission->count; i++)
        if (starts_work(&submission->requests[i].message, submission->caller.era))
            return (struct overload){"The server is stopping; try again shortly", false};
    size_t bytes = submission->body.length > SMALL_MESSAGE_BYTES ? submission->body.length : 0;
    if (submission->auth.service->members)
        bytes *= 2; /* a call is copied, with the name that its member knows */
    struct overload overload = front_overload(submission->front, submission->account,
                                              &submission->auth.policy->limits, calls, bytes);
    submission->holding.share = submission->account->share;
    holding_set(&submission->holding, bytes);
    return overload;
}

static void refuse_overload(struct submission *submission, struct overload overload)
{
    submission->obstacle = overload.is_own ? OBSTACLE_BUSY : OBSTACLE_OVERLOAD;
    auth_context_audit_refusal(submission->front->environment, &submission->auth, "call.refused",
                               overload.reason);
    for (size_t i = 0; i < submission->count; i++)
        request_refuse(&submission->requests[i], RPC_ERROR(RPC_INTERNAL_ERROR, overload.reason));
}

void submission_start(struct submission *submission)
{
    struct front *front = submission->front;
    submission_hold(submission);
    submission->started_ns = uv_hrtime();
    submission->account = front_account(front, &submission->auth.principal);
    submission->reading = (struct reading){
        .environment = front->environment,
        .ready = auth_was_read,
        .subject = principal_subject(&submission->arena, &submission->auth.principal),
        .outlasts_failover = true,
    };
    struct overload overload = take_room(submission);
    for (size_t i = 0; i < submission->count; i++)
        request_open(&submission->requests[i]);
    if (submission->session)
        join_session(submission, submission->session);
    submission->lease.allows = lease_allows;
    submission->lease.end = lease_ended;
    submission->lease.at_expiry = submission_is(submission, "subscriptions/listen")
                                      ? AT_EXPIRY_FOLLOW_GRANT
                                      : AT_EXPIRY_FINISH;
    lease_hold(front->leases, &submission->lease);

    if (overload.reason) {
        refuse_overload(submission, overload);
    } else if (any_method_has(submission, METHOD_NEEDS_BACKEND)) {
        look_up(submission);
    } else {
        serve_all(submission, NULL);
    }
    submission_release(submission);
}
