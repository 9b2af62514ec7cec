#include "mcp/backend/instance/pending.h"

#include "core/json/write.h"
#include "mcp/backend/instance/instance.h"

#include <assert.h>

struct buffer *pending_begin(struct instance *instance, struct pending *request, struct list *list,
                             const char *method)
{
    assert(instance->channel && request->id == 0);
    request->instance = instance;
    request->id = ++instance->last_id;
    request->deadline = 0;
    list_remove(&request->link);
    list_append(list, &request->link);

    struct buffer *out = &instance->channel->outbox;
    write_object(out, NULL);
    write_text(out, "jsonrpc", "2.0");
    write_integer(out, "id", request->id);
    write_text(out, "method", method);
    write_object(out, "params");
    return out;
}

static void send_message(struct instance *instance, struct message_info *info)
{
    info->version = instance->version;
    info->catalogue = &instance->catalogue;
    if (info->request == 0)
        instance->first_id_after_one_way = instance->last_id + 1;
    if (!info->principal)
        info->principal = instance->principal;
    instance->channel->send(instance->channel, info);
}

void pending_send(struct pending *request, struct message_info info)
{
    write_object_end(&request->instance->channel->outbox);
    write_object_end(&request->instance->channel->outbox);
    info.request = request->id;
    send_message(request->instance, &info);
}

struct slice pending_client_info(struct slice client_info)
{
    if (span_type(client_info) == SPAN_OBJECT)
        return client_info;
    return SLICE("{\"name\":\"postern\",\"version\":\"" POSTERN_VERSION "\"}");
}

void pending_write_envelope(struct buffer *out, struct slice client_info)
{
    write_text(out, META_VERSION, VERSION_PER_REQUEST);
    write_span(out, META_CLIENT_INFO, pending_client_info(client_info));
}

void pending_send_internal(struct instance *instance, struct pending *request,
                           pending_settled *settled, const char *method, struct slice params)
{
    struct buffer *out = pending_begin(instance, request, &instance->internal_requests, method);
    request->settled = settled;
    write_members(out, params, NULL);
    if (instance->era == ERA_PER_REQUEST) {
        write_object(out, "_meta");
        pending_write_envelope(out, instance->client_info);
        write_span(out, META_CAPABILITIES, instance->capabilities);
        write_object_end(out);
    }
    pending_send(request, (struct message_info){.method = method});
}

/* Answers mostly come in order, so the walk is short. */
static struct pending *find_in(const struct list *requests, int64_t id)
{
    LIST_EACH (link, requests) {
        struct pending *request = CONTAINER_OF(link, struct pending, link);
        if (request->id == id)
            return request;
    }
    return NULL;
}

struct pending *pending_find(const struct instance *instance, int64_t id)
{
    if (id <= 0)
        return NULL;
    struct pending *request = find_in(&instance->calls, id);
    return request ? request : find_in(&instance->internal_requests, id);
}

/* Some servers give our 7 back as "7" or as 7.0. */
struct pending *pending_named(const struct instance *instance, struct slice id)
{
    if (span_type(id) == SPAN_STRING)
        id = slice_first(slice_after(id, 1), id.length - 2);
    else if (slice_ends_with(id, ".0"))
        id = slice_first(id, id.length - 2);
    int64_t number;
    return slice_to_integer(id, &number) ? pending_find(instance, number) : NULL;
}

struct pending *pending_first(const struct list *requests)
{
    return requests->first ? CONTAINER_OF(requests->first, struct pending, link) : NULL;
}

static void close_request(struct pending *request, bool answered)
{
    struct instance *instance = request->instance;
    if (!instance)
        return;
    if (request->id != 0 && instance->channel && instance->channel->release)
        instance->channel->release(instance->channel, request->id, answered);
    list_remove(&request->link);
    request->instance = NULL;
    request->id = 0;
    if (instance->state == INSTANCE_RENEWING)
        instance_advance_soon(instance);
}

void pending_settle(struct pending *request, const struct reply *reply)
{
    assert(request->instance); /* each is settled once */
    close_request(request, !reply->failure.why);
    request->settled(request, reply);
}

void pending_forget(struct pending *request)
{
    close_request(request, false);
}

void pending_cancel(struct pending *request, const char *reason)
{
    struct instance *instance = request->instance;
    int64_t id = request->id;
    pending_forget(request);
    if (id == 0 || instance->state != INSTANCE_READY)
        return;
    /* In the per-request era, closing a request's stream is what cancels it. */
    if (instance->era == ERA_PER_REQUEST && instance->channel->release)
        return;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_integer(&params, "requestId", id);
    write_text(&params, "reason", reason);
    write_object_end(&params);
    instance_notify(instance, "notifications/cancelled", buffer_slice(&params));
    buffer_free(&params);
}

void pending_fail_all(struct list *requests, const char *why)
{
    while (requests->first)
        pending_settle(pending_first(requests), &(struct reply){.failure.why = why});
}

static struct pending *first_overdue(const struct list *requests)
{
    LIST_EACH (link, requests) {
        struct pending *request = CONTAINER_OF(link, struct pending, link);
        if (request->deadline != 0 && request->deadline <= backend_now(request->instance->backend))
            return request;
    }
    return NULL;
}

void pending_expire(struct list *requests)
{
    for (struct pending *request; (request = first_overdue(requests));) {
        struct instance *instance = request->instance;
        pending_cancel(request, "The request timed out");
        request->settled(request, &(struct reply){
                                      .failure.why = "it did not answer in time (see callSeconds)",
                                      .timed_out = true,
                                  });
        instance_ping(instance);
    }
}

void instance_notify(struct instance *instance, const char *method, struct slice params)
{
    if (!instance->channel)
        return;
    message_write_request(&instance->channel->outbox, SLICE_ABSENT, method, params);
    send_message(instance, &(struct message_info){.method = method});
}

void instance_respond(struct instance *instance, struct slice id, const struct outcome *outcome)
{
    if (!instance->channel)
        return;
    message_write_response(&instance->channel->outbox, id, outcome);
    send_message(instance, &(struct message_info){0});
}
