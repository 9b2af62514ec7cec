#include "mcp/backend/relay/notifications.h"

#include "core/json/write.h"
#include "mcp/backend/relay/dispatch.h"
#include "mcp/backend/relay/server_request.h"
#include "mcp/backend/relay/tasks.h"

static struct relay *relay_named(const struct instance *instance, struct slice id)
{
    return dispatch_relay_of(instance, pending_named(instance, id));
}

static void take_progress(const struct notification *notification)
{
    struct slice params = notification->message->params;
    struct relay *relay = relay_named(notification->instance, span_get(params, "progressToken"));
    if (relay)
        relay_progress(relay, params);
}

/* `level` is LEVEL_NONE for any notification but a log. Only its own era understands that. */
static bool wants(const struct notification *notification, const struct caller *caller,
                  enum log_level wanted, enum log_level level)
{
    if (level == LEVEL_NONE)
        return caller->era == notification->instance->era;
    return wanted != LEVEL_NONE && level >= wanted;
}

static bool may_see(const struct notification *notification, const struct caller *caller)
{
    return instance_may_address(notification->instance, caller);
}

static void tell_watch(struct watch *watch, const struct message *message)
{
    task_ids_notify(&watch->caller, &watch->sink, message->method, message->params);
}

static bool tell_call(const struct notification *notification, struct relay *relay,
                      enum log_level level)
{
    struct call *call = relay->call;
    relay_note_activity(relay);
    if (!call || !wants(notification, &call->caller, call->log_level, level))
        return false;
    const struct message *message = notification->message;
    task_ids_notify(&call->caller, &call->sink, message->method, message->params);
    return true;
}

static bool all_tokens_have_expired(const struct instance *instance)
{
    LIST_EACH (link, &instance->calls) {
        if (!relay_token_has_expired(relay_of(link)))
            return false;
    }
    return true;
}

/*
 * A notification that names no call goes to the call on whose stream it came. Failing that it goes
 * to the oldest open call that wants it or, with none open, to the sessions. From a shared backend
 * it could be meant for any user, so it is dropped.
 */
static void route_unaddressed(const struct notification *notification, enum log_level level)
{
    struct instance *instance = notification->instance;
    if (notification->relay) {
        tell_call(notification, notification->relay, level);
        return;
    }
    if (!instance->principal)
        return;
    bool in_call = false;
    bool even_expired = all_tokens_have_expired(instance);
    LIST_EACH (link, &instance->calls) {
        struct relay *relay = relay_of(link);
        struct call *call = relay->call;
        if (call && (even_expired || !relay_token_has_expired(relay)) &&
            may_see(notification, &call->caller) &&
            wants(notification, &call->caller, call->log_level, level)) {
            tell_call(notification, relay, level);
            return;
        }
        in_call |= call != NULL;
    }
    if (in_call && level != LEVEL_NONE)
        return;
    LIST_EACH (link, &instance->group->watchers.list) {
        struct watch *watch = watcher_of(link)->watch;
        if (watch && watch->caller.era == ERA_HANDSHAKE && may_see(notification, &watch->caller) &&
            wants(notification, &watch->caller, watch->log_level, level))
            tell_watch(watch, notification->message);
    }
}

static void take_log(const struct notification *notification)
{
    enum log_level level = log_level_read(span_get(notification->message->params, "level"));
    if (level != LEVEL_NONE)
        route_unaddressed(notification, level);
}

static void tell_subscribers(struct isolation_group *group, const char *uri, struct slice params)
{
    /* In a shared backend, a subscription to "file:///" would get every other user's updates. */
    bool exact_only = group->backend->settings->shared;
    LIST_EACH (link, &group->watchers.list) {
        const struct watcher *watcher = watcher_of(link);
        if (exact_only ? uri_set_has(&watcher->uris, uri) : uri_set_covers(&watcher->uris, uri))
            watcher->watch->sink.notify(&watcher->watch->sink, "notifications/resources/updated",
                                        params);
    }
}

static void take_update(const struct notification *notification)
{
    const struct message *message = notification->message;
    const char *uri = span_text(notification->arena, span_get(message->params, "uri"));
    if (!uri)
        return;
    struct buffer params = {0};
    struct buffer meta = {0};
    write_object(&meta, NULL);
    write_members(&meta, message->meta, (const char *[]){META_SUBSCRIPTION_ID, NULL});
    write_object_end(&meta);
    write_object(&params, NULL);
    write_members(&params, message->params, (const char *[]){"_meta", NULL});
    if (!slice_is(buffer_slice(&meta), "{}"))
        write_span(&params, "_meta", buffer_slice(&meta));
    write_object_end(&params);
    tell_subscribers(notification->instance->group, uri, buffer_slice(&params));
    buffer_free(&meta);
    buffer_free(&params);
}

/* A client's own subscriptions/listen, as opposed to the one that serves all of its watches. */
static struct relay *relayed_listen(const struct instance *instance, struct slice id)
{
    struct relay *relay = relay_named(instance, id);
    return relay && relay->call && text_equal(relay->call->method, "subscriptions/listen") ? relay
                                                                                           : NULL;
}

static void take_cancellation(const struct notification *notification)
{
    struct slice id = span_get(notification->message->params, "requestId");
    if (notification->instance->era == ERA_HANDSHAKE)
        server_request_cancelled(notification->instance, id);
    else if (relayed_listen(notification->instance, id))
        pending_settle(pending_named(notification->instance, id),
                       &(struct reply){.outcome.result = SLICE("{}")});
    else
        subscriptions_cancelled(notification->instance, pending_named(notification->instance, id));
}

static void take_acknowledgement(const struct notification *notification)
{
    struct slice id = span_get(notification->message->meta, META_SUBSCRIPTION_ID);
    subscriptions_acknowledged(notification->instance, pending_named(notification->instance, id));
}

/* The sessions that may use the task, even at a shared backend, get what no open call does. */
static void take_task_status(const struct notification *notification)
{
    struct instance *instance = notification->instance;
    struct slice id = span_get(notification->message->params, "taskId");
    tasks_note_status(notification->relays, instance, notification->message->params);
    if (notification->relay || (instance->principal && instance->calls.first)) {
        route_unaddressed(notification, LEVEL_NONE);
        return;
    }
    LIST_EACH (link, &instance->group->watchers.list) {
        struct watch *watch = watcher_of(link)->watch;
        if (watch && watch->caller.era == ERA_HANDSHAKE &&
            task_is_usable(notification->relays, instance, &watch->caller, id))
            tell_watch(watch, notification->message);
    }
}

static const struct {
    const char *method;
    void (*take)(const struct notification *notification);
} notifications[] = {
    {"notifications/progress", take_progress},
    {"notifications/message", take_log},
    {"notifications/resources/updated", take_update},
    {"notifications/cancelled", take_cancellation},
    {"notifications/subscriptions/acknowledged", take_acknowledgement},
    {"notifications/tasks/status", take_task_status},
};

void notification_route(const struct notification *notification)
{
    const char *method = notification->message->method;
    struct relay *listen = relayed_listen(
        notification->instance, span_get(notification->message->meta, META_SUBSCRIPTION_ID));
    if (listen && !text_equal(method, "notifications/cancelled")) {
        tell_call(notification, listen, LEVEL_NONE);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(notifications); i++) {
        if (text_equal(method, notifications[i].method)) {
            notifications[i].take(notification);
            return;
        }
    }
    unsigned change = change_announced_by(method);
    if (change == CHANGE_TOOLS)
        listing_invalidate(notification->instance);
    if (change)
        watchers_note_change(&notification->instance->group->watchers, change);
    else
        route_unaddressed(notification, LEVEL_NONE);
}
