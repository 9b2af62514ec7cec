#include "mcp/backend/relay/tasks.h"

#include "core/json/write.h"
#include "mcp/keys.h"

#define META_RELATED_TASK "io.modelcontextprotocol/related-task"
#define TASKS_PER_USER 1024

struct handle {
    struct digest task;
    struct digest owner;
};

/* One user's latest handles. */
struct handles {
    size_t total;
    struct handle ring[TASKS_PER_USER];
};

bool tasks_is_method(const char *method)
{
    return slice_is_caseless(slice_first(slice_of(method), sizeof("tasks/") - 1), "tasks/");
}

static struct slice user_of(const struct principal *principal)
{
    return slice_of(principal->user_id ? principal->user_id : principal->client_id);
}

static struct digest digest_owner(const struct principal *principal)
{
    struct buffer owner = {0};
    backend_write_owner(&owner, principal);
    struct digest digest = digest_of(buffer_slice(&owner));
    buffer_free(&owner);
    return digest;
}

/* Two users' own children may use one id for different tasks. Other backends' ids are global. */
static struct digest digest_task(const struct backend *backend, const struct principal *principal,
                                 struct slice id)
{
    struct arena arena = {0};
    struct buffer task = {0};
    if (backend->settings->kind == BACKEND_STDIO && !backend->settings->shared)
        backend_write_owner(&task, principal);
    /* An id that does not decode without loss has to be spelled the same. */
    const char *text = span_text(&arena, id);
    buffer_append_byte(&task, text ? 't' : 's');
    buffer_append(&task, text ? slice_of(text) : id);
    struct digest digest = digest_of(buffer_slice(&task));
    buffer_free(&task);
    arena_free(&arena);
    return digest;
}

bool task_is_owned(const struct relays *relays, const struct principal *principal, struct slice id)
{
    if (span_type(id) != SPAN_STRING)
        return false;
    struct digest task = digest_task(relays->backend, principal, id);
    struct digest owner = digest_owner(principal);
    const struct handle *handle = map_get(&relays->tasks.by_id, digest_slice(&task));
    return handle && digest_equal(&handle->owner, &owner);
}

/* A server that restarts may count from 1 again, so an id belongs to whoever was given it last. */
static void remember(struct relays *relays, const struct principal *principal, struct slice id)
{
    if (span_type(id) != SPAN_STRING)
        return;
    struct handles *handles = map_get(&relays->tasks.by_user, user_of(principal));
    if (!handles) {
        handles = arena_new(&relays->tasks.arena, sizeof(*handles));
        map_put(&relays->tasks.by_user, user_of(principal), handles);
    }
    struct handle *handle = &handles->ring[handles->total++ % TASKS_PER_USER];
    if (map_get(&relays->tasks.by_id, digest_slice(&handle->task)) == handle)
        map_remove(&relays->tasks.by_id, digest_slice(&handle->task));
    *handle = (struct handle){digest_task(relays->backend, principal, id), digest_owner(principal)};
    map_put(&relays->tasks.by_id, digest_slice(&handle->task), handle);
}

static bool owns_related_task(const struct relay *relay)
{
    static const char *const names[] = {"taskId", NULL};
    struct slice related = span_get(relay->call->meta, META_RELATED_TASK);
    if (span_type(related) <= SPAN_NULL)
        return true;
    struct arena arena = {0};
    struct slice id;
    bool plain = !keys_read(&arena, related, names, &id);
    arena_free(&arena);
    return plain && task_is_owned(relay->relays, &relay->call->caller.principal, id);
}

static bool owns_listened_tasks(const struct relay *relay)
{
    static const char *const filters[] = {"notifications", NULL};
    static const char *const names[] = {"taskIds", NULL};
    struct arena arena = {0};
    struct slice filter = SLICE_ABSENT;
    struct slice ids = SLICE_ABSENT;
    bool owned = !keys_read(&arena, relay->call->params, filters, &filter) &&
                 !keys_read(&arena, filter, names, &ids) &&
                 (span_type(ids) <= SPAN_NULL || span_type(ids) == SPAN_ARRAY);
    arena_free(&arena);
    struct slice id;
    for (struct slice rest = span_inside(ids); owned && span_next_element(&rest, &id);)
        owned = task_is_owned(relay->relays, &relay->call->caller.principal, id);
    return owned;
}

bool tasks_are_owned(const struct relay *relay)
{
    const struct call *call = relay->call;
    if (text_equal(call->method, "subscriptions/listen") && !owns_listened_tasks(relay))
        return false;
    bool names_task = tasks_is_method(call->method) && !text_equal(call->method, "tasks/list");
    return owns_related_task(relay) &&
           (!names_task ||
            task_is_owned(relay->relays, &call->caller.principal, relay->fields.task_id));
}

void tasks_write_own(struct buffer *out, const struct relay *relay, struct slice result)
{
    write_object(out, NULL);
    write_members(out, result, (const char *[]){"tasks", NULL});
    write_array(out, "tasks");
    struct slice rest = span_inside(span_get(result, "tasks"));
    for (struct slice task; span_next_element(&rest, &task);) {
        if (task_is_owned(relay->relays, &relay->call->caller.principal, span_get(task, "taskId")))
            write_span(out, NULL, task);
    }
    write_array_end(out);
    write_object_end(out);
}

/* In the handshake era the client asks for a task; in the other, the backend decides. */
static struct slice new_task(const struct relay *relay, struct slice result)
{
    const struct caller *caller = &relay->call->caller;
    if (caller->era != relay->era)
        return SLICE_ABSENT;
    if (caller->era == ERA_HANDSHAKE)
        return relay->fields.task.data ? span_get(result, "task") : SLICE_ABSENT;
    bool possible = span_get(caller->capabilities, "extensions").data != NULL;
    return possible && span_is(span_get(result, "resultType"), "task") ? result : SLICE_ABSENT;
}

void tasks_note_result(const struct relay *relay, struct slice result)
{
    remember(relay->relays, &relay->call->caller.principal,
             span_get(new_task(relay, result), "taskId"));
}
