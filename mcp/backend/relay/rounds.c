#include "mcp/backend/relay/rounds.h"

#include "core/json/write.h"
#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/relay/parking.h"
#include "mcp/backend/relay/question_rules.h"
#include "mcp/backend/relay/request_state.h"
#include "mcp/backend/relay/server_request.h"

#define PAUSE_MS 250 /* before a round in which the backend asked for nothing */
#define USER_REJECTED (-1)

struct slice rounds_key(struct arena *arena, int64_t number)
{
    return slice_of(arena_format(arena, "\"input-%lld\"", (long long)number));
}

void rounds_write_request(struct buffer *out, const struct relay *relay, struct slice key,
                          const char *method, struct slice params)
{
    write_member(out, &(struct span_member){key, SLICE("{")});
    write_text(out, "method", method);
    question_write_params(out, "params", &relay->call->caller, method, params);
    write_object_end(out);
}

static void finish_with(struct relay *relay, struct buffer *result)
{
    write_object_end(result);
    relay_finish(relay, &(struct outcome){.result = buffer_slice(result)});
    buffer_free(result);
}

void rounds_refuse_missing_capability(struct relay *relay, struct slice lacking)
{
    struct arena arena = {0};
    relay_finish(relay, &(struct outcome){.error = capabilities_missing_error(&arena, lacking)});
    arena_free(&arena);
}

/* False, having ended the relay, unless its client may be asked this. */
static bool admit_request(struct relay *relay, const char *method, struct slice params)
{
    const struct caller *caller = &relay->call->caller;
    struct slice lacking = capabilities_lacking(caller->capabilities, method, params);
    const char *problem = question_problem(method, params);
    if (!method || (caller->era == ERA_HANDSHAKE && !question_is_common(method)))
        relay_abort(relay, "it asked for a kind of input that this client cannot give");
    else if (question_is_withheld(caller->service, method))
        relay_abort(relay, "it asked for roots, which it is not given without relayRoots");
    else if (lacking.data)
        rounds_refuse_missing_capability(relay, lacking);
    else if (problem)
        relay_refuse(relay, RPC_INVALID_PARAMS, problem);
    return !relay->ended;
}

struct input_request {
    struct slice key;
    const char *method;
    struct slice params;
};

struct round {
    struct input_request requests[SERVER_REQUESTS_MAX];
    size_t count;
};

static bool add_request(struct relay *relay, struct round *round, struct input_request request)
{
    if (round->count == SERVER_REQUESTS_MAX) {
        relay_abort(relay, "it asked too many questions at once");
        return false;
    }
    round->requests[round->count++] = request;
    return admit_request(relay, request.method, request.params);
}

static void pass_round_on(struct relay *relay, const struct round *round,
                          const struct request_state *state, struct slice backend_result)
{
    static const char *const replaced[] = {"resultType", "requestState", "inputRequests", NULL};
    struct buffer result = {0};
    request_state_begin_result(&result, relay, state);
    write_members(&result, backend_result, replaced);
    if (round->count > 0) {
        write_object(&result, "inputRequests");
        for (const struct input_request *request = round->requests;
             request < round->requests + round->count; request++)
            rounds_write_request(&result, relay, request->key, request->method, request->params);
        write_object_end(&result);
    }
    finish_with(relay, &result);
}

static void ask_round(struct relay *relay, const struct round *round, struct slice state)
{
    arena_free(&relay->round);
    relay->state = arena_slice(&relay->round, state);
    relay->responses = SLICE_ABSENT;
    buffer_free(&relay->answers);
    relay_open_holding(relay);
    holding_set(&relay->holding, state.length);
    if (round->count == 0) {
        relay_wake_in(relay, PAUSE_MS);
        return;
    }
    write_object(&relay->answers, NULL);
    for (const struct input_request *request = round->requests;
         request < round->requests + round->count; request++)
        server_request_from_round(relay, request->key, request->method, request->params);
    server_requests_ask(relay);
}

void rounds_take_answer(struct relay *relay, struct slice key, const struct outcome *outcome)
{
    /* inputResponses has no way to carry an error, so a refusal ends the call. */
    if (!outcome->result.data) {
        relay_finish(relay, outcome);
        return;
    }
    const char *problem = share_problem(relay->holding.share, outcome->result.length);
    if (problem) {
        relay_refuse(relay, RPC_INTERNAL_ERROR, problem);
        return;
    }
    write_member(&relay->answers, &(struct span_member){key, outcome->result});
    holding_set(&relay->holding, relay->state.length + relay->answers.length);
    if (relay->answers.length > (size_t)relay->backend->policy->limits.message_bytes) {
        relay_refuse(relay, RPC_INVALID_PARAMS, "The answers exceed limits.messageBytes");
    } else if (!relay->server_requests.first) {
        write_object_end(&relay->answers);
        relay->responses = buffer_slice(&relay->answers);
        relay_submit(relay, NULL);
    }
}

static void take_input_required(struct relay *relay, struct arena *arena, struct slice result)
{
    struct round round = {0};
    struct slice rest = span_inside(span_get(result, "inputRequests"));
    for (struct span_member member; span_next_member(&rest, &member);) {
        struct input_request request = {member.key,
                                        span_text(arena, span_get(member.value, "method")),
                                        span_get(member.value, "params")};
        if (!add_request(relay, &round, request))
            return;
    }
    struct slice state = span_get(result, "requestState");
    if (span_type(state) != SPAN_STRING)
        state = SLICE_ABSENT;

    if (round.count == 0 && !state.data)
        relay_abort(relay, "it asked for input without saying which");
    else if (relay->call->caller.era == ERA_HANDSHAKE)
        ask_round(relay, &round, state);
    else
        pass_round_on(relay, &round,
                      &(struct request_state){STATE_OF_BACKEND, relay->rounds, state}, result);
}

/* The handshake era's way to say "visit these, then call again" is an error. */
static void take_url_elicitations(struct relay *relay, struct arena *arena, struct slice steps)
{
    struct round round = {0};
    struct slice rest = span_inside(steps);
    for (struct slice params; span_next_element(&rest, &params);) {
        struct slice key = rounds_key(arena, (int64_t)round.count + 1);
        if (!add_request(relay, &round, (struct input_request){key, "elicitation/create", params}))
            return;
    }
    pass_round_on(relay, &round,
                  &(struct request_state){STATE_URL_ELICITATIONS, relay->rounds, SLICE_ABSENT},
                  SLICE_ABSENT);
}

bool rounds_take_outcome(struct relay *relay, const struct outcome *outcome)
{
    /* A tool that succeeded although its question was refused keeps its result. */
    if (relay->lacking.data &&
        (!outcome->result.data || span_type(span_get(outcome->result, "isError")) == SPAN_TRUE)) {
        rounds_refuse_missing_capability(relay, relay->lacking);
        return true;
    }
    struct slice steps = span_get(outcome->error.data, "elicitations");
    bool needs_input = relay->era == ERA_PER_REQUEST &&
                       span_is(span_get(outcome->result, "resultType"), "input_required");
    bool needs_steps = outcome->error.code == RPC_URL_ELICITATION && steps.data &&
                       relay->call->caller.era == ERA_PER_REQUEST &&
                       method_may_need_input(relay->call->method);
    if (!needs_input && !needs_steps)
        return false;

    struct arena arena = {0};
    if (!method_may_need_input(relay->call->method))
        relay_abort(relay, "it asked for input in a request that allows none");
    else if (++relay->rounds > ROUNDS_MAX)
        relay_abort(relay, TOO_MANY_ROUNDS);
    else if (needs_input)
        take_input_required(relay, &arena, outcome->result);
    else
        take_url_elicitations(relay, &arena, steps);
    arena_free(&arena);
    return true;
}

static bool holds_only_objects(struct slice responses)
{
    struct slice rest = span_inside(responses);
    for (struct span_member member; span_next_member(&rest, &member);) {
        if (span_type(member.value) != SPAN_OBJECT)
            return false;
    }
    return span_type(responses) == SPAN_OBJECT;
}

static bool declines_a_step(struct slice responses)
{
    struct slice rest = span_inside(responses);
    for (struct span_member member; span_next_member(&rest, &member);) {
        struct slice action = span_get(member.value, "action");
        if (span_is(action, "decline") || span_is(action, "cancel"))
            return true;
    }
    return false;
}

void rounds_take_retry(struct relay *relay, const struct catalogue *catalogue)
{
    const struct call_fields *fields = &relay->fields;
    struct request_state state = {.kind = STATE_OF_BACKEND};
    if (fields->responses.data && !holds_only_objects(fields->responses)) {
        relay_refuse(relay, RPC_INVALID_PARAMS, "inputResponses must be an object of results");
    } else if (span_type(fields->state) > SPAN_NULL &&
               !request_state_open(&relay->round, relay, &state)) {
        relay_refuse(relay, RPC_INVALID_PARAMS, BAD_REQUEST_STATE);
    } else if (state.kind == STATE_PARKED) {
        parking_resume(relay, state.inner);
    } else if (state.kind == STATE_URL_ELICITATIONS && declines_a_step(fields->responses)) {
        relay_finish(relay,
                     &(struct outcome){.error.code = USER_REJECTED,
                                       .error.message = "The user declined a required step"});
    } else {
        relay->rounds = state.rounds;
        relay->state = state.inner;
        if (state.kind == STATE_OF_BACKEND && !unconnected_is_answered_by(fields->responses))
            relay->responses = fields->responses;
        relay_submit(relay, catalogue);
    }
}
