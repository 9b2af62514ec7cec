#include "mcp/front/request.h"

#include "core/json/write.h"
#include "mcp/front/listen.h"
#include "mcp/front/method.h"
#include "mcp/front/parked.h"
#include "mcp/front/question.h"
#include "mcp/front/result.h"
#include "mcp/front/submission.h"

/* With these, the detail stays within what the audit log keeps of it. */
#define AUDITED_NAME_BYTES 128
#define AUDITED_LABEL_BYTES 100

static void count_call(const struct request *request, int64_t change)
{
    struct front *front = request->submission->front;
    front_count_calls(front, request->submission->account, change);
    if (!(request->method->traits & METHOD_STREAMS))
        front->awaited_calls += change;
}

void request_open(struct request *request)
{
    struct submission *submission = request->submission;
    request->method = method_of(&request->message, submission->caller.era);
    request->requirement.scopes = request->method->scope;
    if (request->method->traits & METHOD_CALLS_TOOL)
        request->requirement.tool =
            span_text(&submission->arena, span_get(request->message.params, "name"));
    if (request->message.kind == MESSAGE_REQUEST) {
        submission_hold(submission);
        count_call(request, 1);
    }
}

void request_take_catalogue(struct request *request, const struct catalogue *catalogue)
{
    struct submission *submission = request->submission;
    request->backend_era = catalogue->era;
    if (!catalogue->routes)
        return;
    /* What a bundle answers itself may have come from members of either era. */
    request->backend_era = ERA_PER_REQUEST;
    const struct member_route *route = &catalogue->routes[request - submission->requests];
    if (route->member) {
        request->route = route;
        request->backend_era = route->catalogue.era;
        request->requirement.member = route->member->name;
        if (request->requirement.tool)
            request->requirement.tool = arena_string(&submission->arena, route->name);
    }
    if (route->outcome.result.data)
        request_answer(request, route->outcome.result);
    else if (rpc_failed(route->outcome.error))
        request_fail(request, route->outcome.error);
}

const struct catalogue *request_catalogue(const struct request *request,
                                          const struct catalogue *of_submission)
{
    return request->route ? &request->route->catalogue : of_submission;
}

/* For the audit log, in which a bundle's request stands under its member's name. */
static struct auth_context audited_as(const struct request *request)
{
    struct auth_context auth = request->submission->auth;
    const struct bundle_member *member =
        service_member_named(auth.service, request->requirement.member);
    if (member)
        auth.service = member->service;
    return auth;
}

void request_audit_refusal(const struct request *request, const char *reason)
{
    struct submission *submission = request->submission;
    struct auth_context auth = audited_as(request);
    if (auth.service != submission->auth.service)
        reason = arena_format(&submission->arena, "%s, in the bundle %s", reason,
                              submission->auth.service->name);
    auth_context_audit_refusal(submission->front->environment, &auth, "call.refused", reason);
}

/*
 * The detail is JSON, so that a query can tell the client's text from the rest. Hidden characters
 * are escaped first, because the store's own escaping afterwards would spoil the JSON.
 */
static void audit_tool_call(const struct request *request, const char *outcome)
{
    const struct submission *submission = request->submission;
    struct buffer detail = {0};
    struct buffer name = {0};
    text_append_visible(&name,
                        slice_first(slice_of(request->requirement.tool), AUDITED_NAME_BYTES));
    write_object(&detail, NULL);
    write_bytes(&detail, "tool", slice_first(buffer_slice(&name), AUDITED_NAME_BYTES));
    buffer_free(&name);
    write_text(&detail, "outcome", outcome);
    write_integer(&detail, "ms", (int64_t)((uv_hrtime() - submission->started_ns) / 1000000));
    if (auth_context_is_personal_token(&submission->auth)) {
        write_integer(&detail, "grant", submission->auth.grant_id);
        write_bytes(&detail, "token",
                    slice_first(slice_of(submission->auth.label), AUDITED_LABEL_BYTES));
    }
    if (request->requirement.member)
        write_text(&detail, "bundle", submission->auth.service->name);
    write_object_end(&detail);
    struct auth_context auth = audited_as(request);
    auth_context_audit(submission->front->environment, &auth, "tool.called", buffer_text(&detail));
    buffer_free(&detail);
}

/* A batch's answers are held until the last, so the limit on one message applies to their sum. */
static const char *batch_problem(const struct submission *submission, const struct outcome *outcome)
{
    size_t length = outcome->result.length + outcome->error.data.length;
    if (submission->answer.length + length > (size_t)submission->auth.policy->limits.message_bytes)
        return "The batch's answers pass limits.messageBytes";
    return length > SMALL_MESSAGE_BYTES ? share_problem(submission->account->share, length) : NULL;
}

static const char *write_answer(struct request *request, const struct outcome *outcome)
{
    struct submission *submission = request->submission;
    if (submission->batch && submission->answer.length == 0)
        write_array(&submission->answer, NULL);
    const char *problem = submission->batch ? batch_problem(submission, outcome) : NULL;
    struct outcome too_large = {.error = RPC_ERROR(RPC_INTERNAL_ERROR, problem)};
    struct written written =
        result_write(&submission->answer, request, problem ? &too_large : outcome);
    if (submission->batch)
        holding_set(&submission->holding, submission->body.length + submission->answer.length);
    submission->error_code = written.error_code;
    return written.summary;
}

enum conclusion {
    CONCLUDED,
    CONCLUDED_BY_CANCEL,
    CONCLUDED_BY_GATE,
};

/* `outcome` is NULL to send no answer. */
static void conclude(struct request *request, const struct outcome *outcome, enum conclusion how)
{
    struct submission *submission = request->submission;
    if (request->state == REQUEST_DONE)
        return;
    request->state = REQUEST_DONE;
    if (request->message.kind != MESSAGE_REQUEST)
        return;
    if (submission->session)
        questions_void(&submission->session->questions, &request->call.sink);
    if (request->stop)
        request->stop(request);

    const char *summary = outcome ? write_answer(request, outcome) : NULL;
    if (request->requirement.tool && how != CONCLUDED_BY_GATE)
        audit_tool_call(request, how == CONCLUDED_BY_CANCEL ? "cancelled" : summary);
    count_call(request, -1);
    submission_release(submission);
}

void request_answer(struct request *request, struct slice result)
{
    conclude(request, &(struct outcome){.result = result}, CONCLUDED);
}

void request_fail(struct request *request, struct rpc_error error)
{
    conclude(request, &(struct outcome){.error = error}, CONCLUDED);
}

void request_refuse(struct request *request, struct rpc_error error)
{
    conclude(request, &(struct outcome){.error = error}, CONCLUDED_BY_GATE);
}

void request_cancel(struct request *request)
{
    struct outcome cancelled = {.error = RPC_ERROR(RPC_CANCELLED, "Request cancelled")};
    bool answered = request->submission->transport->answers_cancelled;
    conclude(request, answered ? &cancelled : NULL, CONCLUDED_BY_CANCEL);
}

void request_end(struct request *request, struct ending ending)
{
    if (request->listen && ending.orderly) {
        listen_close(request);
        return;
    }
    const char *message =
        arena_format(&request->submission->arena, "Request ended: %s", ending.reason);
    conclude(request, &(struct outcome){.error = RPC_ERROR(RPC_CANCELLED, message)},
             CONCLUDED_BY_CANCEL);
}

static struct submission *submission_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct request, call.sink)->submission;
}

static void notify(struct sink *sink, const char *method, struct slice params)
{
    struct outlet *outlet = &submission_of(sink)->outlet;
    if (outlet->send)
        outlet_request(outlet, SLICE_ABSENT, method, params);
}

/* In a bundle, an answer needs the scopes of the member that asks, and no other member's. */
static void ask(struct sink *sink, struct question *question)
{
    struct submission *submission = submission_of(sink);
    question_ask(submission->front, &submission->session->questions, &submission->outlet, sink,
                 CONTAINER_OF(sink, struct call, sink)->caller.scope, question);
}

static void withdraw(struct sink *sink, struct question *question)
{
    question_withdraw(&submission_of(sink)->session->questions, question);
}

static void call_finished(struct call *call, const struct outcome *outcome)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    struct submission *submission = request->submission;
    request->stop = NULL;
    if (call->caller.in_bundle)
        backends_note_result(submission->front->backends, &submission->caller, call,
                             outcome->result);
    conclude(request, outcome, CONCLUDED);
}

static void stop_call(struct request *request)
{
    backends_cancel(&request->call);
}

void request_prepare_call(struct request *request)
{
    struct submission *submission = request->submission;
    request->call = (struct call){
        .caller = submission->caller,
        .method = request->message.method,
        .params = request->message.params,
        .meta = request->message.meta,
        .log_level = submission->log_level,
        .requirement = request->requirement,
        .sink = {notify, submission->can_ask ? ask : NULL, submission->can_ask ? withdraw : NULL},
        .finish = call_finished,
        .keep_access = parked_keep_access,
    };
    request->stop = stop_call;
}

void request_relay(struct request *request, const struct catalogue *catalogue)
{
    struct submission *submission = request->submission;
    request_prepare_call(request);
    if (request->route &&
        !backends_enter_member(&submission->arena, &request->call, request->route))
        request_fail(request, RPC_ERROR(RPC_INVALID_REQUEST, "The access token lacks a scope"));
    else
        backends_call(submission->front->backends, &request->call, catalogue);
}
