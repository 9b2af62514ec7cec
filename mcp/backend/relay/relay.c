#include "mcp/backend/relay/relay.h"

#include "core/json/write.h"
#include "mcp/backend/relay/outbound.h"
#include "mcp/backend/relay/parking.h"
#include "mcp/backend/relay/rounds.h"
#include "mcp/backend/relay/server_request.h"
#include "mcp/backend/relay/task_list.h"
#include "mcp/backend/relay/tasks.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

struct relay *relay_of(struct link *request_link)
{
    return CONTAINER_OF(request_link, struct relay, request.link);
}

bool relay_token_has_expired(const struct relay *relay)
{
    return relay->call &&
           clock_seconds(relay->backend->all->environment->clock) >= relay->call->caller.expires_at;
}

void relay_open_holding(struct relay *relay)
{
    relay->holding.share =
        budget_share(relay->backend->all->environment->budget, &relay->call->caller.principal);
}

static void release(struct deferred *deferred)
{
    struct relay *relay = CONTAINER_OF(deferred, struct relay, release);
    assert(!relay->request.instance && !relay->target_state && !relay->server_requests.first);
    holding_set(&relay->holding, 0);
    parking_free(relay->parking);
    arena_free(&relay->round);
    buffer_free(&relay->answers);
    free(relay);
}

static void end(struct relay *relay)
{
    if (relay->ended)
        return;
    relay->ended = true;
    if (relay->call)
        relay->call->backend_state = NULL;
    relay->call = NULL;
    list_remove(&relay->in_relays);
    parking_leave(relay);
    relay->relays->target->cancel(relay, "The client no longer waits");
    server_requests_refuse(&relay->server_requests, "The request that this belongs to has ended");
    backend_defer(relay->backend, &relay->release, release);
}

void relay_cancel_call(struct call *call)
{
    end(call->backend_state);
}

void relay_finish(struct relay *relay, const struct outcome *outcome)
{
    relay->relays->target->cancel(relay, "The request failed");
    server_requests_withdraw(relay);
    struct call *call = relay->call;
    struct arena arena = {0};
    struct outcome own = *outcome;
    if (call)
        own.result = tasks_result_for_caller(&arena, relay, outcome->result);
    end(relay);
    if (call)
        call->finish(call, &own);
    arena_free(&arena);
}

void relay_refuse(struct relay *relay, enum rpc_code code, const char *message)
{
    relay_finish(relay, &(struct outcome){.error = {.code = code, .message = message}});
}

void relay_abort(struct relay *relay, const char *why)
{
    struct arena arena = {0};
    relay_finish(relay,
                 &(struct outcome){.error = backend_error(&arena, relay->backend->service, why)});
    arena_free(&arena);
}

void relay_take_outcome(struct relay *relay, const struct outcome *outcome)
{
    assert(!relay->ended);
    if (!relay->call) {
        parking_keep(relay, outcome);
    } else if (rounds_take_outcome(relay, outcome)) {
        return;
    } else if (outcome->result.data && text_equal(relay->call->method, "tasks/list")) {
        task_list_finish(relay, outcome->result);
    } else {
        tasks_note_result(relay, outcome->result);
        relay_finish(relay, outcome);
    }
}

void relay_note_activity(struct relay *relay)
{
    bool asking = server_requests_block_call(relay);
    relay->request.deadline =
        asking ? 0 : backend_deadline(relay->backend, relay->backend->settings->call_seconds);
}

void relay_submit(struct relay *relay, const struct catalogue *catalogue)
{
    assert(relay->call);
    relay->relays->target->submit(relay, catalogue);
}

static struct call_fields read_fields(struct slice params)
{
    struct call_fields fields = {0};
    struct slice rest = span_inside(params);
    for (struct span_member member; span_next_member(&rest, &member);) {
        if (span_is(member.key, "name"))
            fields.name = member.value;
        else if (span_is(member.key, "arguments"))
            fields.arguments = member.value;
        else if (span_is(member.key, "uri"))
            fields.uri = member.value;
        else if (span_is(member.key, "requestState"))
            fields.state = member.value;
        else if (span_is(member.key, "inputResponses"))
            fields.responses = member.value;
        else if (span_is(member.key, "task"))
            fields.task = member.value;
        else if (span_is(member.key, "taskId"))
            fields.task_id = member.value;
    }
    return fields;
}

void relay_start(struct relays *relays, struct call *call, const struct catalogue *catalogue)
{
    struct relay *relay = memory_new(sizeof(*relay));
    relay->relays = relays;
    relay->backend = relays->backend;
    relay->call = call;
    relay->fields = read_fields(call->params);
    relay->progress = -INFINITY;
    list_append(&relays->open, &relay->in_relays);
    call->backend_state = relay;

    if (call->caller.era == ERA_PER_REQUEST &&
        (relay->fields.state.data || relay->fields.responses.data))
        rounds_take_retry(relay, catalogue);
    else
        relay_submit(relay, catalogue);
}

void relay_progress(struct relay *relay, struct slice params)
{
    struct call *call = relay->call;
    struct slice token = call ? span_get(call->meta, "progressToken") : SLICE_ABSENT;
    struct slice value = span_get(params, "progress");
    relay_note_activity(relay);
    if (!token.data || span_type(value) != SPAN_NUMBER)
        return;
    /* Progress must only rise, but a backend counts from the start in each round. */
    double progress = strtod(value.data, NULL);
    if (progress <= relay->progress)
        return;
    relay->progress = progress;

    struct buffer restored = {0};
    outbound_write_progress(&restored, params, token);
    task_ids_notify(&call->caller, &call->sink, "notifications/progress", buffer_slice(&restored));
    buffer_free(&restored);
}

void relay_wake_in(struct relay *relay, uint64_t delay_ms)
{
    relay->due_at = backend_now(relay->backend) + delay_ms;
    backend_wake(relay->backend, delay_ms);
}

static struct relay *first_due(struct relays *relays)
{
    uint64_t now = backend_now(relays->backend);
    LIST_EACH (link, &relays->open) {
        struct relay *relay = CONTAINER_OF(link, struct relay, in_relays);
        if (relay->due_at > now)
            backend_wake(relays->backend, relay->due_at - now);
        else if (relay->due_at != 0 || parking_has_expired(relay))
            return relay;
    }
    return NULL;
}

bool relays_tick(struct relays *relays)
{
    server_requests_tick(relays);
    for (struct relay *relay; (relay = first_due(relays));) {
        relay->due_at = 0;
        if (!relay->call)
            end(relay);
        else if (relay->request.instance)
            parking_park(relay);
        else
            relay_submit(relay, NULL);
    }
    return relays->open.count > 0;
}

void relays_abort(struct relays *relays, const char *why)
{
    while (relays->open.first)
        relay_abort(CONTAINER_OF(relays->open.first, struct relay, in_relays), why);
}

void relays_free(struct relays *relays)
{
    assert(relays->open.count == 0 && relays->server_requests.count == 0);
    tasks_free(&relays->tasks);
}
