/*
 * Some clients drop a server for good when this stream ends, so it outlasts its token if it can. A
 * stolen token would do the same. Past the expiry it therefore says only that a list has changed,
 * and a stream that was asked for more than that ends with its token.
 */
#include "mcp/front/listen.h"

#include "core/json/write.h"
#include "core/policy/scope.h"
#include "mcp/front/submission.h"

#include <string.h>

#define RESOURCE_UPDATED "notifications/resources/updated"

struct listen {
    struct request *request;
    struct watch watch;
    bool acknowledged;
};

/* Copies `object`, which may be absent, with the subscription's id added to its `_meta`. */
static void write_tagged(struct buffer *out, const struct request *request, struct slice object)
{
    static const char *const meta[] = {"_meta", NULL};
    static const char *const tag[] = {META_SUBSCRIPTION_ID, NULL};
    write_object(out, NULL);
    write_members(out, object, meta);
    write_object(out, "_meta");
    write_members(out, span_get(object, "_meta"), tag);
    write_span(out, META_SUBSCRIPTION_ID, request->message.id);
    write_object_end(out);
    write_object_end(out);
}

static void send_tagged(struct request *request, const char *method, struct slice params)
{
    struct buffer tagged = {0};
    write_tagged(&tagged, request, params);
    outlet_request(&request->submission->outlet, SLICE_ABSENT, method, buffer_slice(&tagged));
    buffer_free(&tagged);
}

/* The backend sends updates only for the URIs of this watch. */
static bool was_asked_for(const struct listen *listen, const char *method)
{
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        if (strcmp(method, change_kinds[i].notification) == 0)
            return listen->watch.changes & change_kinds[i].change;
    return strcmp(method, RESOURCE_UPDATED) == 0;
}

static bool has_expired(const struct submission *submission)
{
    return clock_seconds(submission->front->environment->clock) >= submission->auth.expires_at;
}

static void notify(struct sink *sink, const char *method, struct slice params)
{
    struct listen *listen = CONTAINER_OF(sink, struct listen, watch.sink);
    if (!listen->acknowledged || !was_asked_for(listen, method))
        return;
    if (!has_expired(listen->request->submission))
        send_tagged(listen->request, method, params);
    else if (strcmp(method, RESOURCE_UPDATED) != 0)
        send_tagged(listen->request, method, SLICE_ABSENT);
}

static void end_with_token(struct submission *submission)
{
    submission->lease.at_expiry = AT_EXPIRY_END;
    lease_hold(submission->front->leases, &submission->lease);
}

static void stop_listening(struct request *request)
{
    backends_cancel(&request->call);
    backends_unwatch(&request->listen->watch);
}

static bool filter_is_valid(struct slice filter)
{
    if (span_type(filter) != SPAN_OBJECT)
        return false;
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        if (span_type(span_get(filter, change_kinds[i].filter)) > SPAN_TRUE)
            return false;
    struct slice uris = span_get(filter, "resourceSubscriptions");
    struct slice uri;
    for (struct slice rest = span_inside(uris); span_next_element(&rest, &uri);)
        if (span_type(uri) != SPAN_STRING)
            return false;
    return span_type(uris) <= SPAN_NULL || span_type(uris) == SPAN_ARRAY;
}

/* Each of these two writes to `honoured` the part of the filter that will be served. */

static unsigned choose_changes(struct buffer *honoured, struct slice filter,
                               const struct catalogue *catalogue)
{
    unsigned changes = 0;
    for (size_t i = 0; i < CHANGE_KINDS; i++) {
        if (span_type(span_get(filter, change_kinds[i].filter)) == SPAN_TRUE &&
            catalogue_declares(catalogue, change_kinds[i].capability, "listChanged")) {
            changes |= change_kinds[i].change;
            write_boolean(honoured, change_kinds[i].filter, true);
        }
    }
    return changes;
}

static void subscribe(struct buffer *honoured, struct listen *listen, struct slice uris)
{
    write_array(honoured, "resourceSubscriptions");
    bool has_room = true;
    struct slice element;
    for (struct slice rest = span_inside(uris); has_room && span_next_element(&rest, &element);) {
        struct arena arena = {0};
        const char *uri = element.length <= SUBSCRIBED_URI_MAX ? span_text(&arena, element) : NULL;
        if (uri)
            has_room = backends_subscribe(&listen->watch, uri);
        if (uri && has_room) {
            write_span(honoured, NULL, element);
            end_with_token(listen->request->submission);
        }
        arena_free(&arena);
    }
    write_array_end(honoured);
}

static bool is_core_filter(struct slice key)
{
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        if (span_is(key, change_kinds[i].filter))
            return true;
    return span_is(key, "resourceSubscriptions");
}

/* Only the backend knows what an extension's filter means, such as the taskIds of tasks. */
static bool is_for_backend(struct slice filter, const struct catalogue *catalogue)
{
    if (catalogue->era != ERA_PER_REQUEST || !span_get(catalogue->capabilities, "extensions").data)
        return false;
    struct span_member member;
    for (struct slice rest = span_inside(filter); span_next_member(&rest, &member);)
        if (!is_core_filter(member.key))
            return true;
    return false;
}

static void notify_from_backend(struct sink *sink, const char *method, struct slice params)
{
    if (span_get(span_get(params, "_meta"), META_SUBSCRIPTION_ID).data)
        send_tagged(CONTAINER_OF(sink, struct request, call.sink), method, params);
}

static void ended_by_backend(struct call *call, const struct outcome *outcome)
{
    struct request *request = CONTAINER_OF(call, struct request, call);
    if (outcome->result.data)
        listen_close(request);
    else
        request_fail(request, outcome->error);
}

static void relay_to_backend(struct request *request, const struct catalogue *catalogue)
{
    end_with_token(request->submission);
    request_prepare_call(request);
    request->call.sink.notify = notify_from_backend;
    request->call.finish = ended_by_backend;
    request->stop = stop_listening;
    backends_call(request->submission->front->backends, &request->call, catalogue);
}

/* A bundle's members serve the task ids, beside the watch that serves the rest of the filter. */
static void listen_to_members(struct buffer *honoured, struct request *request, struct slice ids)
{
    struct slice rest = span_type(ids) == SPAN_ARRAY ? span_inside(ids) : SLICE_ABSENT;
    if (!request->submission->caller.service->members ||
        !span_next_element(&rest, &(struct slice){0}))
        return;
    relay_to_backend(request, NULL);
    write_span(honoured, "taskIds", ids);
}

void listen_serve(struct request *request, const struct catalogue *catalogue)
{
    struct submission *submission = request->submission;
    struct slice filter = span_get(request->message.params, "notifications");
    if (!filter_is_valid(filter)) {
        request_fail(request, RPC_ERROR(RPC_INVALID_PARAMS,
                                        "\"notifications\" must be an object of booleans, and "
                                        "\"resourceSubscriptions\" in it an array of strings"));
        return;
    }
    struct listen *listen = request->listen = arena_new(&submission->arena, sizeof *listen);
    listen->request = request;
    if (is_for_backend(filter, catalogue)) {
        relay_to_backend(request, catalogue);
        return;
    }

    struct buffer params = {0};
    write_object(&params, NULL);
    write_object(&params, "notifications");
    listen->watch.caller = submission->caller;
    listen->watch.changes = choose_changes(&params, filter, catalogue);
    listen->watch.sink.notify = notify;
    request->stop = stop_listening;
    backends_watch(submission->front->backends, &listen->watch);
    struct slice uris = span_get(filter, "resourceSubscriptions");
    if (span_type(uris) == SPAN_ARRAY && catalogue_declares(catalogue, "resources", "subscribe"))
        subscribe(&params, listen, uris);
    listen_to_members(&params, request, span_get(filter, "taskIds"));

    write_object_end(&params);
    write_object_end(&params);
    if (request->state != REQUEST_DONE)
        send_tagged(request, "notifications/subscriptions/acknowledged", buffer_slice(&params));
    listen->acknowledged = true;
    buffer_free(&params);
}

void listen_follow_scope(struct request *request, const struct auth_context *now)
{
    struct submission *submission = request->submission;
    struct watch *watch = &request->listen->watch;
    if (!watch->backend_state || scope_parse(now->service, watch->caller.scope) == now->held)
        return;
    watch->caller.scope = scope_names(&submission->arena, now->service, now->held);
    backends_watch(submission->front->backends, watch);
}

void listen_close(struct request *request)
{
    struct buffer result = {0};
    write_tagged(&result, request, SLICE_ABSENT);
    request_answer(request, buffer_slice(&result));
    buffer_free(&result);
}
