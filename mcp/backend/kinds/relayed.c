/* Joins a pool of instances to the relays that use them. */
#include "mcp/backend/kinds/relayed.h"

#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/channel/download.h"
#include "mcp/backend/instance/access.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/instance/lookups.h"
#include "mcp/backend/relay/dispatch.h"
#include "mcp/backend/relay/notifications.h"
#include "mcp/backend/relay/server_request.h"
#include "mcp/backend/relay/task_list.h"
#include "mcp/backend/relay/tasks.h"

#include <assert.h>

struct relayed_backend {
    struct backend backend;
    struct pool pool;
    struct relays relays;
    struct download download;
};

static struct relayed_backend *relayed_of(struct backend *backend)
{
    assert(backend->operations == &relayed_operations);
    return CONTAINER_OF(backend, struct relayed_backend, backend);
}

static void instance_sent_message(struct instance *instance, struct arena *arena,
                                  const struct message *message, struct pending *stream)
{
    struct relays *relays = &relayed_of(instance->backend)->relays;
    struct relay *relay = dispatch_relay_of(instance, stream);
    if (message->kind == MESSAGE_REQUEST)
        server_request_from_backend(relays, instance, message, relay);
    else
        notification_route(&(struct notification){relays, instance, arena, message, relay});
}

static void instance_disconnected(struct instance *instance)
{
    tasks_drop(instance);
    task_list_drop(instance);
    server_requests_drop(instance);
}

static void submit(struct relay *relay, const struct catalogue *catalogue)
{
    dispatch_submit(&relayed_of(relay->backend)->pool, relay, catalogue);
}

static void start(struct backend *backend)
{
    static const struct instance_events events = {
        .message = instance_sent_message,
        .calls_sent = server_requests_offer_held,
        .disconnected = instance_disconnected,
    };
    static const struct relay_target instances = {submit, dispatch_cancel};
    struct relayed_backend *relayed = relayed_of(backend);
    pool_open(&relayed->pool, backend, &events);
    relayed->relays = (struct relays){.backend = backend, .target = &instances};
    access_start(&relayed->pool);
    download_start(&relayed->download, backend);
    if (!backend->settings->problem && !backend->settings->needs_user)
        isolation_group_warm_up(&relayed->pool, ERA_PER_REQUEST);
}

static void look_up(struct backend *backend, struct lookup *lookup)
{
    lookup_begin(&relayed_of(backend)->pool, lookup);
}

/* False if the call is for the server. */
static bool answer_without_server(struct backend *backend, struct call *call,
                                  const struct catalogue *catalogue)
{
    struct pool *pool = &relayed_of(backend)->pool;
    /* The gate asked less of such a call, so it stays here even if the user has connected since. */
    if (call->requirement.unconnected || (catalogue && catalogue->unconnected) ||
        connection_follow(isolation_group_get(pool, &call->caller.principal)) !=
            CONNECTION_PRESENT) {
        unconnected_call(call);
        return true;
    }
    return unconnected_answer_promised_list(call, catalogue);
}

static void start_call(struct backend *backend, struct call *call,
                       const struct catalogue *catalogue)
{
    if (!backend->settings->connection.destination ||
        !answer_without_server(backend, call, catalogue))
        relay_start(&relayed_of(backend)->relays, call, catalogue);
}

/*
 * A careless server would run any method that is not a notification, without the gate's check.
 * Cancellations and progress name ids and tokens that the server does not know.
 */
static bool may_forward(const struct caller *caller, const char *method)
{
    const struct backend_settings *settings = &caller->service->backend;
    if (text_equal(method, "notifications/roots/list_changed"))
        return settings->relay_roots && caller->era == ERA_HANDSHAKE;
    return !settings->shared && slice_starts_with(slice_of(method), "notifications/") &&
           !text_equal(method, "notifications/initialized") &&
           !text_equal(method, "notifications/cancelled") &&
           !text_equal(method, "notifications/progress");
}

static void notify(struct backend *backend, const struct caller *caller, const char *method,
                   struct slice params)
{
    struct isolation_group *group =
        isolation_group_find(&relayed_of(backend)->pool, &caller->principal);
    struct instance *instance = group ? isolation_group_find_instance(group, caller) : NULL;
    if (instance && instance->state == INSTANCE_READY && instance->era == caller->era &&
        !instance->channel->congested && may_forward(caller, method))
        instance_notify(instance, method, params);
}

static void start_watch(struct backend *backend, struct watch *watch)
{
    if (!watch->backend_state) {
        struct pool *pool = &relayed_of(backend)->pool;
        watcher_start(&isolation_group_get(pool, &watch->caller.principal)->watchers, watch);
    }
    LIST_EACH (link, &isolation_group_of_watch(watch)->instances)
        subscriptions_want_logs(CONTAINER_OF(link, struct instance, in_group), watch->log_level);
}

static void end_watch(struct watch *watch)
{
    struct watcher *watcher = watch->backend_state;
    watcher_unwatch(watch);
    server_requests_refuse(&watcher->server_requests, "The client has gone");
}

static bool subscribe(struct watch *watch, const char *uri)
{
    const struct watcher *watcher = watch->backend_state;
    size_t count_before = watcher->uris.entries.count;
    bool subscribed = watcher_subscribe(watch, uri);
    /* If the server cannot start now, it is told of the subscription when it does. */
    struct error ignored;
    if (watcher->uris.entries.count > count_before && !watch->backend->settings->problem)
        isolation_group_instance_for(&relayed_of(watch->backend)->pool, &watch->caller, &ignored);
    return subscribed;
}

static bool has_calls(struct backend *backend)
{
    return relayed_of(backend)->relays.open.count > 0;
}

static bool tick(struct backend *backend)
{
    struct relayed_backend *relayed = relayed_of(backend);
    watchers_announce(backend);
    bool has_relays = relays_tick(&relayed->relays);
    bool is_downloading = download_tick(&relayed->download, backend);
    bool is_following = connections_tick(&relayed->pool);
    return pool_tick(&relayed->pool) || has_relays || is_downloading || is_following;
}

static void stop(struct backend *backend, const char *why)
{
    download_stop(&relayed_of(backend)->download);
    relays_abort(&relayed_of(backend)->relays, why);
    pool_stop(&relayed_of(backend)->pool, why);
}

static void release(struct backend *backend)
{
    relays_free(&relayed_of(backend)->relays);
    pool_free(&relayed_of(backend)->pool);
}

const struct backend_operations relayed_operations = {
    .size = sizeof(struct relayed_backend),
    .start = start,
    .look_up = look_up,
    .forget = lookup_forget,
    .call = start_call,
    .cancel = relay_cancel_call,
    .still_allows = dispatch_still_allows,
    .notify = notify,
    .watch = start_watch,
    .unwatch = end_watch,
    .subscribe = subscribe,
    .unsubscribe = watcher_unsubscribe,
    .has_calls = has_calls,
    .tick = tick,
    .stop = stop,
    .release = release,
};
