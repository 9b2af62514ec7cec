#include "mcp/backend/relay/server_request.h"

#include "mcp/backend/base/task_ids.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/relay/outbound.h"
#include "mcp/backend/relay/parking.h"
#include "mcp/backend/relay/question_rules.h"
#include "mcp/backend/relay/recipient.h"
#include "mcp/backend/relay/rounds.h"

#include <assert.h>
#include <stdlib.h>

/* Servers ask for roots as they start, a moment before the call that started them is sent. */
#define HOLD_SECONDS 2

#define NO_WAY_TO_ASK "The client has no open stream on which it could be asked"

static bool is_ping(const struct server_request *request)
{
    return text_equal(request->question.method, "ping");
}

static void release(struct deferred *deferred)
{
    struct server_request *request = CONTAINER_OF(deferred, struct server_request, release);
    assert(request->ended && !request->asked);
    arena_free(&request->arena);
    free(request);
}

static void end(struct server_request *request)
{
    request->ended = true;
    list_remove(&request->in_relays);
    list_remove(&request->in_instance);
    list_remove(&request->in_recipient);
    if (request->relay && !is_ping(request))
        relay_note_activity(request->relay);
    backend_defer(request->backend, &request->release, release);
}

static void withdraw(struct server_request *request)
{
    struct sink *sink = request->asked;
    request->asked = NULL;
    if (sink)
        sink->withdraw(sink, &request->question);
}

void server_request_answer(struct server_request *request, const struct outcome *outcome)
{
    if (request->ended)
        return;
    request->asked = NULL;
    end(request);
    /* A ping tests the connection to postern, so it succeeds even if the client's does not. */
    const struct outcome pong = {.result = SLICE("{}")};
    if (request->instance)
        instance_respond(request->instance, request->id,
                         is_ping(request) && !outcome->result.data ? &pong : outcome);
    else if (!request->relay->ended)
        rounds_take_answer(request->relay, request->id, outcome);
}

static void refuse(struct server_request *request, enum rpc_code code, const char *message)
{
    server_request_answer(request, &(struct outcome){.error = {.code = code, .message = message}});
}

static void answered(struct question *question, const struct outcome *outcome)
{
    struct server_request *request = CONTAINER_OF(question, struct server_request, question);
    struct outcome own = *outcome;
    if (request->asked_in_bundle)
        own.result = task_ids_for_member(&request->arena, own.result,
                                         request->backend->service->name, TASK_IDS_IN_META);
    server_request_answer(request, &own);
}

static void progressed(struct question *question, struct slice params)
{
    struct server_request *request = CONTAINER_OF(question, struct server_request, question);
    struct slice token = span_get(span_get(question->params, "_meta"), "progressToken");
    request->deadline =
        backend_deadline(request->backend, request->backend->settings->call_seconds);
    if (request->ended || !request->instance || !token.data ||
        request->instance->channel->congested)
        return;
    struct buffer restored = {0};
    outbound_write_progress(&restored, params, token);
    instance_notify(request->instance, "notifications/progress", buffer_slice(&restored));
    buffer_free(&restored);
}

static struct server_request *server_request_new(struct relays *relays, struct slice id,
                                                 const char *method, struct slice params)
{
    struct server_request *request = memory_new(sizeof(*request));
    request->relays = relays;
    request->backend = relays->backend;
    request->id = arena_slice(&request->arena, id);
    request->question = (struct question){
        .method = arena_string(&request->arena, method),
        .params = arena_slice(&request->arena, params),
        .answer = answered,
        .progress = progressed,
    };
    list_append(&relays->server_requests, &request->in_relays);
    return request;
}

static void give_to(struct server_request *request, struct list *recipient, int64_t seconds)
{
    list_remove(&request->in_recipient);
    list_append(recipient, &request->in_recipient);
    request->deadline = backend_deadline(request->backend, seconds);
    backend_wake(request->backend, SECOND_MS);
}

static void ask(struct server_request *request, const struct caller *caller, struct sink *sink)
{
    struct question *question = &request->question;
    struct buffer params = {0};
    question_write_params(&params, NULL, caller, question->method, question->params);
    if (params.length > 0 && !slice_equal(buffer_slice(&params), question->params))
        question->params = arena_slice(&request->arena, buffer_slice(&params));
    buffer_free(&params);
    request->asked = sink;
    request->asked_in_bundle = caller->in_bundle;
    /* It may be asked again, of a caller that is in no bundle. */
    struct slice own = question->params;
    if (caller->in_bundle)
        question->params =
            task_ids_for_client(&request->arena, own, caller->service->name, TASK_IDS_IN_META);
    sink->ask(sink, question);
    question->params = own;
}

static void give_to_relay(struct server_request *request, struct relay *relay)
{
    request->relay = relay;
    give_to(request, &relay->server_requests, request->backend->settings->call_seconds);
    if (!is_ping(request))
        relay_note_activity(relay);
    if (relay->call && relay->call->caller.era == ERA_HANDSHAKE)
        ask(request, &relay->call->caller, &relay->call->sink);
    else if (relay->call)
        parking_park_soon(relay);
}

static bool give_to_session(struct server_request *request)
{
    struct watcher *watcher = recipient_choose_session(request);
    if (!watcher)
        return false;
    give_to(request, &watcher->server_requests, request->backend->settings->call_seconds);
    ask(request, &watcher->watch->caller, &watcher->watch->sink);
    return true;
}

static bool serves_handshake_call(const struct instance *instance)
{
    LIST_EACH (link, &instance->calls) {
        const struct call *call = relay_of(link)->call;
        if (call && call->caller.era == ERA_HANDSHAKE)
            return true;
    }
    return false;
}

static void route(struct server_request *request)
{
    struct instance *instance = request->instance;
    struct relay *relay = recipient_choose_call(request);
    bool call_is_coming = instance->tool_lookups.first || instance->waiting.first;
    if (relay)
        give_to_relay(request, relay);
    else if (is_ping(request) || serves_handshake_call(instance))
        refuse(request, RPC_INVALID_REQUEST, NO_WAY_TO_ASK);
    else if (call_is_coming || !give_to_session(request))
        give_to(request, &instance->held, HOLD_SECONDS);
}

/* If it is clear which call asked, and that call fails, a per-request client is told why. */
static void refuse_undeclared(struct server_request *request, struct relay *relay,
                              struct slice lacking)
{
    const struct list *calls = &request->instance->calls;
    if (!relay && calls->count == 1)
        relay = relay_of(calls->first);
    if (relay && relay->call && relay->call->caller.era == ERA_PER_REQUEST)
        relay->lacking = lacking;
    refuse(request, RPC_METHOD_NOT_FOUND, QUESTION_UNSUPPORTED);
}

void server_request_from_backend(struct relays *relays, struct instance *instance,
                                 const struct message *message, struct relay *relay)
{
    struct server_request *request =
        server_request_new(relays, message->id, message->method, message->params);
    request->instance = instance;
    request->came_on_call_stream = relay != NULL;
    list_append(&instance->server_requests, &request->in_instance);

    const char *problem = question_problem(message->method, message->params);
    struct slice lacking =
        capabilities_lacking(instance->capabilities, message->method, message->params);
    if (instance->era != ERA_HANDSHAKE || !instance->principal ||
        question_is_withheld(instance->backend->service, message->method))
        refuse(request, RPC_METHOD_NOT_FOUND, QUESTION_UNSUPPORTED);
    else if (lacking.data)
        refuse_undeclared(request, relay, lacking);
    else if (problem)
        refuse(request, RPC_INVALID_PARAMS, problem);
    else if (instance->server_requests.count > SERVER_REQUESTS_MAX)
        refuse(request, RPC_INTERNAL_ERROR, "Too many requests are waiting for the client");
    else if (!relay)
        route(request);
    else if (recipient_can_answer(relay, request))
        give_to_relay(request, relay);
    else
        refuse(request, RPC_INVALID_REQUEST, NO_WAY_TO_ASK);
}

static void drop(struct server_request *request)
{
    end(request);
    withdraw(request);
}

void server_request_cancelled(struct instance *instance, struct slice id)
{
    LIST_EACH (link, &instance->server_requests) {
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_instance);
        if (slice_equal(request->id, id)) {
            drop(request);
            return;
        }
    }
}

void server_requests_drop(struct instance *instance)
{
    while (instance->server_requests.first)
        drop(CONTAINER_OF(instance->server_requests.first, struct server_request, in_instance));
}

void server_request_from_round(struct relay *relay, struct slice key, const char *method,
                               struct slice params)
{
    struct server_request *request = server_request_new(relay->relays, key, method, params);
    request->relay = relay;
    give_to(request, &relay->server_requests, relay->backend->settings->call_seconds);
}

/* A callback may change the list, so each step of a walk starts from its head. */
static struct server_request *first_where(const struct relay *relay, bool asked)
{
    LIST_EACH (link, &relay->server_requests) {
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_recipient);
        if ((request->asked != NULL) == asked)
            return request;
    }
    return NULL;
}

void server_requests_ask(struct relay *relay)
{
    for (struct server_request *request; (request = first_where(relay, false));) {
        if (relay->call->sink.ask)
            ask(request, &relay->call->caller, &relay->call->sink);
        else
            refuse(request, RPC_INVALID_REQUEST, NO_WAY_TO_ASK);
    }
}

void server_requests_withdraw(struct relay *relay)
{
    for (struct server_request *request; (request = first_where(relay, true));)
        withdraw(request);
}

bool server_requests_block_call(const struct relay *relay)
{
    LIST_EACH (link, &relay->server_requests) {
        if (!is_ping(CONTAINER_OF(link, struct server_request, in_recipient)))
            return true;
    }
    return false;
}

void server_requests_reassign(struct relay *relay)
{
    while (relay->server_requests.first) {
        struct server_request *request =
            CONTAINER_OF(relay->server_requests.first, struct server_request, in_recipient);
        withdraw(request);
        if (request->ended)
            continue;
        list_remove(&request->in_recipient);
        request->relay = NULL;
        if (request->came_on_call_stream || is_ping(request))
            refuse(request, RPC_INVALID_REQUEST, NO_WAY_TO_ASK);
        else
            route(request);
    }
}

void server_requests_offer_held(struct instance *instance)
{
    for (size_t left = instance->held.count; left > 0 && instance->held.first; left--) {
        struct link *link = list_shift(&instance->held);
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_recipient);
        struct relay *relay = recipient_choose_call(request);
        if (relay)
            give_to_relay(request, relay);
        else
            list_append(&instance->held, link);
    }
}

void server_requests_refuse(struct list *held, const char *why)
{
    while (held->first) {
        struct server_request *request =
            CONTAINER_OF(held->first, struct server_request, in_recipient);
        /* A front voids its questions itself. A bundle may end one member's watch and go on. */
        if (request->asked_in_bundle && !request->relay)
            withdraw(request);
        refuse(request, RPC_CANCELLED, why);
    }
}

static struct server_request *first_overdue(const struct relays *relays)
{
    LIST_EACH (link, &relays->server_requests) {
        struct server_request *request = CONTAINER_OF(link, struct server_request, in_relays);
        if (request->deadline <= backend_now(relays->backend))
            return request;
    }
    return NULL;
}

void server_requests_tick(struct relays *relays)
{
    for (struct server_request *request; (request = first_overdue(relays));) {
        bool held = request->instance && request->in_recipient.list == &request->instance->held;
        if (held && give_to_session(request))
            continue;
        withdraw(request);
        if (held)
            refuse(request, RPC_INVALID_REQUEST, NO_WAY_TO_ASK);
        else
            refuse(request, RPC_INTERNAL_ERROR, "The client did not answer in time");
    }
}
