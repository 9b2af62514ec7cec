#include "mcp/backend/relay/parking.h"

#include "core/crypto/random.h"
#include "core/json/write.h"
#include "core/policy/scope.h"
#include "mcp/backend/relay/question_rules.h"
#include "mcp/backend/relay/request_state.h"
#include "mcp/backend/relay/rounds.h"
#include "mcp/backend/relay/server_request.h"

#include <stdlib.h>

#define COALESCE_MS 50

struct parking {
    struct link link; /* among all that are parked now */
    struct relay *relay;
    struct arena arena;
    const char *subject;
    struct slice handle; /* a string span, new for each round */
    const char *scope;   /* of the caller for whom it was parked, which a retry must also hold */
    struct kept_access *access;
    uint64_t deadline;
    int64_t last_number;
    bool finished;
    struct outcome outcome;
};

void parking_free(struct parking *parking)
{
    if (parking)
        arena_free(&parking->arena);
    free(parking);
}

void parking_leave(struct relay *relay)
{
    struct parking *parking = relay->parking;
    if (!parking)
        return;
    list_remove(&parking->link);
    if (parking->access)
        parking->access->release(parking->access);
    parking->access = NULL;
}

bool parking_covers(const struct relay *relay, const char *scope)
{
    return scope_names_cover(relay->backend->service, relay->parking->scope, scope);
}

bool parking_has_expired(const struct relay *relay)
{
    const struct parking *parking = relay->parking;
    return parking && parking->link.list && parking->deadline <= backend_now(relay->backend);
}

static struct parking *parking_of(struct relay *relay)
{
    if (!relay->parking) {
        relay->parking = memory_new(sizeof(*relay->parking));
        relay->parking->relay = relay;
        relay_open_holding(relay);
        relay->parking->subject =
            arena_string(&relay->parking->arena,
                         principal_subject(&relay->parking->arena, &relay->call->caller.principal));
    }
    return relay->parking;
}

static bool has_room(const struct relay *relay, const char *subject)
{
    int64_t count = 0;
    LIST_EACH (link, &relay->backend->all->parked)
        count += text_equal(CONTAINER_OF(link, struct parking, link)->subject, subject);
    return count < relay->backend->policy->limits.parked_calls;
}

static void write_input_required(struct buffer *out, struct relay *relay)
{
    struct parking *parking = relay->parking;
    struct arena arena = {0};
    request_state_begin_result(
        out, relay, &(struct request_state){STATE_PARKED, relay->rounds, parking->handle});
    write_object(out, "inputRequests");
    LIST_EACH (link, &relay->server_requests) {
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_recipient);
        if (request->number == 0)
            request->number = ++parking->last_number;
        rounds_write_request(out, relay, rounds_key(&arena, request->number),
                             request->question.method, request->question.params);
    }
    write_object_end(out);
    write_object_end(out);
    arena_free(&arena);
}

static void access_lost(void *relay)
{
    relay_abort(relay, "its caller lost access");
}

void parking_park(struct relay *relay)
{
    struct call *call = relay->call;
    if (!relay->server_requests.first)
        return;
    struct parking *parking = parking_of(relay);
    if (++relay->rounds > ROUNDS_MAX) {
        relay_abort(relay, TOO_MANY_ROUNDS);
        return;
    }
    if (!has_room(relay, parking->subject)) {
        relay_refuse(relay, RPC_INTERNAL_ERROR,
                     "Too many of your calls are waiting for input (see limits.parkedCalls)");
        return;
    }
    parking->handle =
        slice_of(arena_format(&parking->arena, "\"%s\"", random_id(&parking->arena, "")));
    parking->deadline = backend_deadline(relay->backend, relay->backend->settings->call_seconds);
    parking->scope = arena_string(&parking->arena, call->caller.scope);
    if (call->keep_access)
        parking->access = call->keep_access(call, access_lost, relay);
    list_append(&relay->backend->all->parked, &parking->link);

    struct buffer result = {0};
    write_input_required(&result, relay);
    relay->call = NULL;
    relay->fields = (struct call_fields){0};
    call->backend_state = NULL;
    call->finish(call, &(struct outcome){.result = buffer_slice(&result)});
    buffer_free(&result);
}

void parking_park_soon(struct relay *relay)
{
    if (relay->server_requests.first && relay->due_at == 0)
        relay_wake_in(relay, COALESCE_MS);
}

void parking_keep(struct relay *relay, const struct outcome *outcome)
{
    struct parking *parking = relay->parking;
    size_t bytes = outcome->result.length + outcome->error.data.length +
                   slice_of(outcome->error.message).length;
    const char *problem = share_problem(relay->holding.share, bytes);
    parking->finished = true;
    if (problem) {
        parking->outcome =
            (struct outcome){.error = {.code = RPC_INTERNAL_ERROR, .message = problem}};
        return;
    }
    holding_set(&relay->holding, bytes);
    parking->outcome = (struct outcome){
        .result = arena_slice(&parking->arena, outcome->result),
        .error.code = outcome->error.code,
        .error.message = arena_string(&parking->arena, outcome->error.message),
        .error.data = arena_slice(&parking->arena, outcome->error.data),
    };
}

/* The relay may be on a backend of the same service that a reload has since replaced. */
static struct relay *find(const struct backend *backend, const struct caller *caller,
                          struct slice handle)
{
    LIST_EACH (link, &backend->all->parked) {
        const struct parking *parking = CONTAINER_OF(link, struct parking, link);
        if (text_equal(parking->relay->backend->service->name, backend->service->name) &&
            slice_equal(parking->handle, handle) &&
            scope_names_cover(caller->service, caller->scope, parking->scope))
            return parking->relay;
    }
    return NULL;
}

static struct slice response_to(const struct server_request *request, struct slice responses)
{
    if (request->number == 0)
        return SLICE_ABSENT;
    struct arena arena = {0};
    struct slice response =
        span_get(responses, span_text(&arena, rounds_key(&arena, request->number)));
    arena_free(&arena);
    return response;
}

static bool responses_fit(const struct relay *relay, struct slice responses)
{
    LIST_EACH (link, &relay->server_requests) {
        const struct server_request *request =
            CONTAINER_OF(link, struct server_request, in_recipient);
        struct slice response = response_to(request, responses);
        if (response.data && !answer_fits(request->question.method, response))
            return false;
    }
    return true;
}

/* Answering a backend only writes to it, so nothing else can touch the list meanwhile. */
static void deliver_responses(struct relay *relay)
{
    LIST_EACH (link, &relay->server_requests) {
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_recipient);
        const struct question *question = &request->question;
        struct outcome outcome = {.result = response_to(request, relay->fields.responses)};
        if (!outcome.result.data)
            outcome.error =
                (struct rpc_error){.code = RPC_METHOD_NOT_FOUND, .message = QUESTION_UNSUPPORTED};
        if (outcome.result.data || capabilities_lacking(relay->call->caller.capabilities,
                                                        question->method, question->params)
                                       .data)
            server_request_answer(request, &outcome);
    }
}

void parking_resume(struct relay *retry, struct slice handle)
{
    struct relay *relay = find(retry->backend, &retry->call->caller, handle);
    if (!relay || !responses_fit(relay, retry->fields.responses)) {
        relay_refuse(retry, RPC_INVALID_PARAMS,
                     relay ? "A member of inputResponses is no answer to what was asked"
                           : BAD_REQUEST_STATE);
        return;
    }
    struct call *call = retry->call;
    relay->fields = retry->fields;
    relay_cancel_call(call);
    relay->call = call;
    call->backend = relay->backend;
    call->backend_state = relay;
    parking_leave(relay);

    deliver_responses(relay);
    const struct outcome *outcome = &relay->parking->outcome;
    if (!relay->parking->finished)
        parking_park_soon(relay);
    else if (!rounds_take_outcome(relay, outcome))
        relay_finish(relay, outcome);
}
