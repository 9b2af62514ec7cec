/*
 * A request for one member never comes to `call`: the look-up gives it a route, and the front takes
 * it to that member's backend. The bundle itself serves what spans the members. It outlasts a
 * reload that changes them, so that its clients stay connected and hear of the change.
 */
#include "mcp/backend/kinds/bundle.h"

#include "mcp/backend/backends.h"
#include "mcp/backend/bundle/claims.h"
#include "mcp/backend/bundle/description.h"
#include "mcp/backend/bundle/fanout.h"
#include "mcp/backend/bundle/lists.h"
#include "mcp/backend/bundle/routes.h"
#include "mcp/backend/bundle/task_listen.h"
#include "mcp/backend/bundle/watches.h"

#include <assert.h>

static struct bundle *bundle_of(struct backend *backend)
{
    assert(backend->operations == &bundle_operations);
    return CONTAINER_OF(backend, struct bundle, backend);
}

static void start(struct backend *backend)
{
    struct bundle *bundle = bundle_of(backend);
    bundle->server_info = backend_server_info(&bundle->arena, backend->service, POSTERN_VERSION);
}

static void reconfigured(struct backend *backend)
{
    watches_each(bundle_of(backend), watches_follow_reload);
}

static void look_up(struct backend *backend, struct lookup *lookup)
{
    const char *method = lookup->message_count == 1 ? lookup->messages[0].method : NULL;
    if (text_equal(method, "initialize") || text_equal(method, "server/discover"))
        description_look_up(bundle_of(backend), lookup);
    else
        routes_look_up(bundle_of(backend), lookup);
}

static void forget(struct lookup *lookup)
{
    fanout_stop(lookup->backend_state);
    lookup->backend_state = NULL;
}

static void start_call(struct backend *backend, struct call *call,
                       const struct catalogue *catalogue)
{
    static const struct outcome unknown = {
        .error.code = RPC_METHOD_NOT_FOUND,
        .error.message = "A bundle cannot tell which member this method is for; send it to that "
                         "service's own URL",
    };
    (void)catalogue;
    if (text_equal(call->method, "subscriptions/listen"))
        task_listen_serve(bundle_of(backend), call);
    else if (!lists_serve(bundle_of(backend), call))
        call->finish(call, &unknown);
}

static void cancel(struct call *call)
{
    fanout_stop(call->backend_state);
    call->backend_state = NULL;
}

static bool still_allows(const struct call *call, const struct caller *caller)
{
    LIST_EACH (link, &((const struct fanout *)call->backend_state)->parts)
        if (!backends_still_allow(&part_of(link)->call, caller))
            return false;
    return true;
}

/* No other notification says which member it is for, and it may hold another member's data. */
static void notify(struct backend *backend, const struct caller *caller, const char *method,
                   struct slice params)
{
    if (!text_equal(method, "notifications/roots/list_changed"))
        return;
    struct arena arena = {0};
    for (size_t i = 0; i < caller->service->member_count; i++) {
        struct caller own;
        if (bundle_member_caller(&arena, caller, caller->service->members[i].service, &own))
            backends_notify(backend->all, &own, method, params);
    }
    arena_free(&arena);
}

static void start_watch(struct backend *backend, struct watch *watch)
{
    watches_watch(bundle_of(backend), watch);
}

void bundle_note_result(struct backend *backend, const struct call *call, struct slice result)
{
    claims_note_result(bundle_of(backend), &call->caller, result);
}

static bool has_calls(struct backend *backend)
{
    return bundle_of(backend)->fanouts.count > 0;
}

static bool tick(struct backend *backend)
{
    struct bundle *bundle = bundle_of(backend);
    watchers_announce(backend);
    fanouts_tick(bundle);
    watches_each(bundle, watches_tick);
    bundle_forget_idle_clients(bundle);
    return bundle->fanouts.count > 0 || bundle->clients.count > 0;
}

static void stop(struct backend *backend, const char *why)
{
    struct bundle *bundle = bundle_of(backend);
    while (bundle->fanouts.first)
        fanout_end(CONTAINER_OF(bundle->fanouts.first, struct fanout, link), why);
    watches_each(bundle, watches_unwatch);
}

static void release(struct backend *backend)
{
    bundle_forget_clients(bundle_of(backend));
    arena_free(&bundle_of(backend)->arena);
}

const struct backend_operations bundle_operations = {
    .size = sizeof(struct bundle),
    .start = start,
    .reconfigured = reconfigured,
    .look_up = look_up,
    .forget = forget,
    .call = start_call,
    .cancel = cancel,
    .still_allows = still_allows,
    .notify = notify,
    .watch = start_watch,
    .unwatch = watches_unwatch,
    .subscribe = watches_subscribe,
    .unsubscribe = watches_unsubscribe,
    .has_calls = has_calls,
    .tick = tick,
    .stop = stop,
    .release = release,
};
