#include "mcp/backend/instance/subscriptions.h"

#include "core/json/write.h"
#include "mcp/backend/instance/instance.h"

#include <stdlib.h>

#define WAIT_SECONDS 2
#define ANSWER_SECONDS 10
#define UNANSWERED_MAX 64
#define DOUBLINGS_MAX 6 /* of a second, between attempts to listen */

/* A settled request no longer points to its instance, so this keeps the pointer. */
struct setting_request {
    struct pending request;
    struct instance *instance;
};

static struct pending *send_request(struct instance *instance, pending_settled *settled,
                                    const char *method, struct slice params)
{
    struct setting_request *made = memory_new(sizeof(*made));
    made->instance = instance;
    pending_send_internal(instance, &made->request, settled, method, params);
    if (instance->subscriptions.failures == 0)
        instance->subscriptions.wait_until = backend_deadline(instance->backend, WAIT_SECONDS);
    return &made->request;
}

static struct instance *free_request(struct pending *request)
{
    struct setting_request *made = CONTAINER_OF(request, struct setting_request, request);
    struct instance *instance = made->instance;
    free(made);
    return instance;
}

void subscriptions_invalidate(struct instance *instance)
{
    instance->subscriptions.up_to_date = false;
    instance_advance_soon(instance);
}

void subscriptions_want_logs(struct instance *instance, enum log_level level)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    if (level == LEVEL_NONE ||
        (subscriptions->level_wanted != LEVEL_NONE && subscriptions->level_wanted <= level))
        return;
    subscriptions->level_wanted = level;
    if (instance->era == ERA_HANDSHAKE)
        subscriptions_invalidate(instance);
}

bool subscriptions_are_settled(const struct instance *instance)
{
    const struct subscriptions *subscriptions = &instance->subscriptions;
    if (!subscriptions->up_to_date && subscriptions->failures == 0 &&
        subscriptions->unanswered < UNANSWERED_MAX)
        return false;
    return (subscriptions->unanswered == 0 && !subscriptions->next_listen) ||
           backend_now(instance->backend) >= subscriptions->wait_until;
}

static void setting_settled(struct pending *request, const struct reply *reply)
{
    (void)reply;
    struct instance *instance = free_request(request);
    instance->subscriptions.unanswered--;
    instance_advance_soon(instance);
}

/* False if too many are unanswered, in which case the rest follow as answers come. */
static bool send_setting(struct instance *instance, const char *method, const char *key,
                         const char *value)
{
    if (instance->subscriptions.unanswered >= UNANSWERED_MAX)
        return false;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_text(&params, key, value);
    write_object_end(&params);
    send_request(instance, setting_settled, method, buffer_slice(&params))->deadline =
        backend_deadline(instance->backend, ANSWER_SECONDS);
    instance->subscriptions.unanswered++;
    buffer_free(&params);
    return true;
}

static bool update_log_level(struct instance *instance)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    LIST_EACH (link, &instance->group->watchers.list) {
        const struct watch *watch = watcher_of(link)->watch;
        if (watch && watch->log_level != LEVEL_NONE &&
            (subscriptions->level_wanted == LEVEL_NONE ||
             watch->log_level < subscriptions->level_wanted))
            subscriptions->level_wanted = watch->log_level;
    }
    if (subscriptions->level_wanted == subscriptions->level_set ||
        !catalogue_declares(&instance->catalogue, "logging", NULL))
        return true;
    if (!send_setting(instance, "logging/setLevel", "level",
                      log_level_name(subscriptions->level_wanted)))
        return false;
    subscriptions->level_set = subscriptions->level_wanted;
    return true;
}

static bool update_uris(struct instance *instance)
{
    const struct uri_set *wanted = &instance->group->watchers.uris;
    struct uri_set *made = &instance->subscriptions.uris;
    if (!catalogue_declares(&instance->catalogue, "resources", "subscribe"))
        return true;
    LIST_EACH (link, &wanted->entries) {
        const char *uri = CONTAINER_OF(link, struct uri_entry, link)->uri;
        if (uri_set_has(made, uri))
            continue;
        if (!send_setting(instance, "resources/subscribe", "uri", uri))
            return false;
        uri_set_add(made, uri);
    }
    LIST_EACH (link, &made->entries) {
        const char *uri = CONTAINER_OF(link, struct uri_entry, link)->uri;
        if (uri_set_has(wanted, uri))
            continue;
        if (!send_setting(instance, "resources/unsubscribe", "uri", uri))
            return false;
        uri_set_remove(made, uri);
    }
    return true;
}

static void stop_listening(struct pending **listen)
{
    if (!*listen)
        return;
    pending_cancel(*listen, "The subscription is no longer wanted");
    free_request(*listen);
    *listen = NULL;
}

static void listen_settled(struct pending *request, const struct reply *reply)
{
    struct subscriptions *subscriptions =
        &CONTAINER_OF(request, struct setting_request, request)->instance->subscriptions;
    *(request == subscriptions->listen ? &subscriptions->listen : &subscriptions->next_listen) =
        NULL;
    struct instance *instance = free_request(request);
    if (reply->outcome.error.code != RPC_METHOD_NOT_FOUND) {
        unsigned doublings =
            subscriptions->failures < DOUBLINGS_MAX ? subscriptions->failures : DOUBLINGS_MAX;
        subscriptions->retry_at = backend_deadline(instance->backend, INT64_C(1) << doublings);
        subscriptions->failures++;
        subscriptions->up_to_date = false;
        listing_invalidate(instance);
    }
    instance_advance_soon(instance);
}

/* False if there is nothing to listen for. */
static bool write_filter(struct buffer *out, const struct instance *instance)
{
    const struct list *uris = &instance->group->watchers.uris.entries;
    bool wanted = false;
    write_object(out, NULL);
    write_object(out, "notifications");
    for (size_t i = 0; i < CHANGE_KINDS; i++) {
        if (catalogue_declares(&instance->catalogue, change_kinds[i].capability, "listChanged")) {
            write_boolean(out, change_kinds[i].filter, true);
            wanted = true;
        }
    }
    if (uris->first && catalogue_declares(&instance->catalogue, "resources", "subscribe")) {
        write_array(out, "resourceSubscriptions");
        LIST_EACH (link, uris)
            write_text(out, NULL, CONTAINER_OF(link, struct uri_entry, link)->uri);
        write_array_end(out);
        wanted = true;
    }
    write_object_end(out);
    write_object_end(out);
    return wanted;
}

/* The old subscription stays until the new one is acknowledged, so that no change is missed. */
static bool update_listen(struct instance *instance)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    if (backend_now(instance->backend) < subscriptions->retry_at)
        return false;
    struct buffer params = {0};
    stop_listening(&subscriptions->next_listen);
    if (write_filter(&params, instance))
        subscriptions->next_listen =
            send_request(instance, listen_settled, "subscriptions/listen", buffer_slice(&params));
    else
        stop_listening(&subscriptions->listen);
    buffer_free(&params);
    return true;
}

void subscriptions_update(struct instance *instance)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    if (subscriptions->up_to_date)
        return;
    if (instance_is_warm_up(instance))
        subscriptions->up_to_date = true;
    else if (instance->era == ERA_PER_REQUEST)
        subscriptions->up_to_date = update_listen(instance);
    else
        subscriptions->up_to_date = update_log_level(instance) && update_uris(instance);
}

void subscriptions_acknowledged(struct instance *instance, const struct pending *listen)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    if (!listen || listen != subscriptions->next_listen)
        return;
    /* A change before this moment would have gone unnoticed. */
    if (!subscriptions->listen)
        listing_invalidate(instance);
    stop_listening(&subscriptions->listen);
    subscriptions->listen = subscriptions->next_listen;
    subscriptions->next_listen = NULL;
    subscriptions->failures = 0;
    instance_advance_soon(instance);
}

void subscriptions_cancelled(struct instance *instance, struct pending *listen)
{
    if (listen &&
        (listen == instance->subscriptions.listen || listen == instance->subscriptions.next_listen))
        pending_settle(listen, &(struct reply){.failure.why = "it ended the subscription"});
}

void subscriptions_reset(struct instance *instance)
{
    struct subscriptions *subscriptions = &instance->subscriptions;
    stop_listening(&subscriptions->listen);
    stop_listening(&subscriptions->next_listen);
    uri_set_free(&subscriptions->uris);
    *subscriptions = (struct subscriptions){.level_wanted = subscriptions->level_wanted,
                                            .unanswered = subscriptions->unanswered};
}
