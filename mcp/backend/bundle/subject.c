#include "mcp/backend/bundle/subject.h"

#include "core/json/write.h"
#include "mcp/backend/base/task_ids.h"

static const struct {
    const char *method;
    enum subject_kind kind;
    const char *key;
} subjects[] = {
    {"tools/call", SUBJECT_TOOL, "name"},
    {"prompts/get", SUBJECT_PROMPT, "name"},
    {"resources/read", SUBJECT_RESOURCE, "uri"},
    {"resources/subscribe", SUBJECT_SUBSCRIPTION, "uri"},
    {"tasks/get", SUBJECT_TASK, "taskId"},
    {"tasks/result", SUBJECT_TASK, "taskId"},
    {"tasks/update", SUBJECT_TASK, "taskId"},
    {"tasks/cancel", SUBJECT_TASK, "taskId"},
};

struct subject subject_of(const struct message *message)
{
    struct slice params = message->params;
    if (message->kind != MESSAGE_REQUEST)
        return (struct subject){0};
    for (size_t i = 0; i < COUNT_OF(subjects); i++)
        if (text_equal(message->method, subjects[i].method))
            return (struct subject){subjects[i].kind, span_get(params, subjects[i].key)};
    if (text_equal(message->method, "subscriptions/listen"))
        return (struct subject){SUBJECT_SUBSCRIPTION, span_get(span_get(params, "notifications"),
                                                               "resourceSubscriptions")};
    if (!text_equal(message->method, "completion/complete"))
        return (struct subject){0};
    struct slice reference = span_get(params, "ref");
    return span_is(span_get(reference, "type"), "ref/resource")
               ? (struct subject){SUBJECT_RESOURCE, span_get(reference, "uri")}
               : (struct subject){SUBJECT_PROMPT, span_get(reference, "name")};
}

static void free_buffer(void *buffer)
{
    buffer_free(buffer);
}

/* message_read() has refused every other spelling of "name" in `params`. */
static struct slice with_name(struct arena *arena, const struct call *call, const char *name)
{
    static const char *const old_name[] = {"name", NULL};
    struct buffer *params = arena_new(arena, sizeof(*params));
    arena_defer(arena, free_buffer, params);
    write_object(params, NULL);
    if (text_equal(call->method, "completion/complete")) {
        write_object(params, "ref");
        write_text(params, "name", name);
        write_members(params, span_get(call->params, "ref"), old_name);
        write_object_end(params);
        write_members(params, call->params, (const char *[]){"ref", NULL});
    } else {
        write_text(params, "name", name);
        write_members(params, call->params, old_name);
    }
    write_object_end(params);
    return buffer_slice(params);
}

bool subject_enter_member(struct arena *arena, struct call *call, const struct member_route *route)
{
    const char *member = route->member->name;
    struct caller caller;
    if (!bundle_member_caller(arena, &call->caller, route->member, &caller))
        return false;
    call->caller = caller;
    call->meta = task_ids_for_member(arena, call->meta, member, TASK_IDS_EVERYWHERE);
    if (route->name)
        call->params = with_name(arena, call, route->name);
    else if (slice_starts_with(slice_of(call->method), "tasks/"))
        call->params = task_ids_for_member(arena, call->params, member, TASK_IDS_EVERYWHERE);
    return true;
}
