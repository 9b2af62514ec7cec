#include "mcp/backend/relay/dispatch.h"

#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/relay/outbound.h"
#include "mcp/backend/relay/server_request.h"
#include "mcp/backend/relay/task_list.h"
#include "mcp/backend/relay/tasks.h"
#include "mcp/gate/authorize_call.h"

#include <assert.h>

struct relay *dispatch_relay_of(const struct instance *instance, struct pending *request)
{
    return request && request->link.list == &instance->calls ? relay_of(&request->link) : NULL;
}

static void note_answer(struct relay *relay, const struct outcome *outcome)
{
    struct instance *instance = relay->instance;
    instance->renewed = false;
    instance->group->failures = 0;
    instance_touch(instance);
    /* This may show that the tools are no longer those that we know. */
    if (outcome->error.code == RPC_HEADER_MISMATCH)
        instance->listing.current = false;
    if (relay->call)
        server_requests_reassign(relay);
}

static bool lists_tools(const struct relay *relay)
{
    return relay->call && text_equal(relay->call->method, "tools/list");
}

/* A server that starts its list over would have the client show each tool twice. */
static const struct outcome *checked_outcome(struct relay *relay, const struct outcome *outcome)
{
    static const struct outcome no_more = {
        .result = {"{\"tools\":[]}", sizeof("{\"tools\":[]}") - 1}};
    bool starts_over = lists_tools(relay) && outcome->result.data &&
                       !listing_check_page(relay->instance, span_get(relay->call->params, "cursor"),
                                           outcome->result);
    return starts_over ? &no_more : outcome;
}

static void ask_to_connect(struct relay *relay, const struct reply *reply)
{
    struct arena arena = {0};
    struct outcome outcome = {0};
    if (reply->failure.login == LOGIN_ENDED)
        outcome.result = unconnected_list(relay->call);
    if (!outcome.result.data)
        outcome =
            unconnected_outcome(&arena, relay->call,
                                arena_format(&arena, "\"%s\" needs you to connect again: %s.",
                                             relay->backend->service->name, reply->login_reason));
    relay_finish(relay, &outcome);
    arena_free(&arena);
}

static void settled(struct pending *request, const struct reply *reply)
{
    struct relay *relay = CONTAINER_OF(request, struct relay, request);
    relay->due_at = 0;
    if (reply->from_warm_up) {
        relay_finish(relay, &reply->outcome);
    } else if (!reply->failure.why) {
        note_answer(relay, &reply->outcome);
        if (!relay->ended)
            relay_take_outcome(relay, checked_outcome(relay, &reply->outcome));
    } else if (reply->failure.login >= LOGIN_NEEDED && relay->call) {
        ask_to_connect(relay, reply);
    } else if (reply->failure.session_lost && relay->call && !relay->resent) {
        relay->resent = true;
        relay_submit(relay, NULL);
    } else {
        struct arena arena = {0};
        struct rpc_error error = backend_error(&arena, relay->backend->service, reply->failure.why);
        relay_take_outcome(relay, &(struct outcome){.error = error});
        arena_free(&arena);
    }
}

static void send_request(struct pending *request, struct instance *instance)
{
    struct relay *relay = CONTAINER_OF(request, struct relay, request);
    const struct call *call = relay->call;
    assert(!request->needs_current_tools || instance->listing.current);
    if (request->needs_current_tools && !authorize_call_again(call, &instance->catalogue)) {
        relay_abort(relay, "the tool changed while the call waited; call it again");
        return;
    }
    if (call->caller.era != instance->era && tasks_is_method(call->method)) {
        relay_refuse(relay, RPC_METHOD_NOT_FOUND, "Tasks do not cross protocol versions");
        return;
    }
    if (!tasks_are_usable(relay, instance, &call->caller)) {
        tasks_refuse(relay, &instance->catalogue);
        return;
    }
    if (text_equal(call->method, "tasks/list") && !task_list_read_cursor(relay, instance)) {
        relay_refuse(relay, RPC_INVALID_PARAMS, "The cursor is invalid or has expired");
        return;
    }
    relay->instance = instance;
    relay->era = instance->era;
    struct buffer *out = pending_begin(instance, request, &instance->calls, call->method);
    outbound_write_members(out, relay);
    outbound_write_meta(out, relay);
    pending_send(request, (struct message_info){.method = call->method,
                                                .params = call->params,
                                                .principal = &call->caller.principal});
    relay_note_activity(relay);
    if (instance->held.first)
        instance_advance_soon(instance);
}

/* The instance that the caller's look-up found, if that can still take the call. */
static struct instance *instance_found(const struct pool *pool, const struct catalogue *catalogue)
{
    struct instance *instance = catalogue ? catalogue->source : NULL;
    bool usable = instance && instance->pool == pool && instance->state != INSTANCE_ENDED &&
                  !instance_is_warm_up(instance) && connection_is_current(instance);
    return usable ? instance : NULL;
}

/* A task is at the instance that created it, which need not be the one for the caller's calls. */
static struct instance *instance_with_tasks(struct pool *pool, const struct relay *relay)
{
    const struct caller *caller = &relay->call->caller;
    struct isolation_group *group = isolation_group_find(pool, &caller->principal);
    if (!group)
        return NULL;
    struct instance *usual = isolation_group_find_instance(group, caller);
    if (usual && tasks_are_usable(relay, usual, caller))
        return usual;
    LIST_EACH (link, &group->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_group);
        if (instance->tasks.first && tasks_are_usable(relay, instance, caller))
            return instance;
    }
    return NULL;
}

void dispatch_submit(struct pool *pool, struct relay *relay, const struct catalogue *catalogue)
{
    const struct call *call = relay->call;
    struct error error;
    bool about_task = tasks_are_the_subject(relay);
    struct instance *instance =
        about_task ? instance_with_tasks(pool, relay) : instance_found(pool, catalogue);
    /* Only an upstream with no sessions has tasks that outlast their instance. */
    if (about_task && !instance &&
        (pool->backend->settings->kind == BACKEND_STDIO || call->caller.era == ERA_HANDSHAKE)) {
        tasks_refuse(relay, catalogue);
        return;
    }
    assert(!instance || instance->group == isolation_group_find(pool, &call->caller.principal));
    if (!instance)
        instance = isolation_group_instance_for(pool, &call->caller, &error);
    if (!instance) {
        relay_abort(relay, error.message);
        return;
    }
    relay->request.send = send_request;
    relay->request.settled = settled;
    relay->request.takes_warm_list =
        lists_tools(relay) && span_type(span_get(call->params, "cursor")) <= SPAN_NULL;
    relay->request.needs_current_tools = authorization_needs_read_only(call);
    instance_touch(instance);
    subscriptions_want_logs(instance, call->log_level);
    instance_submit(instance, &relay->request);
}

void dispatch_cancel(struct relay *relay, const char *reason)
{
    pending_cancel(&relay->request, reason);
}

bool dispatch_still_allows(const struct call *call, const struct caller *caller)
{
    const struct relay *relay = call->backend_state;
    const struct instance *instance = relay->request.instance;
    if (!instance || tasks_are_usable(relay, instance, caller))
        return true;
    /* One that never could use its task has lost nothing, and send_request() will refuse it. */
    return relay->request.id == 0 && !tasks_are_usable(relay, instance, &call->caller);
}
