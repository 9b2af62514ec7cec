#include "mcp/backend/relay/tasks.h"

#include "mcp/backend/instance/instance.h"
#include "mcp/backend/relay/rounds.h"
#include "mcp/gate/authorize_call.h"
#include "mcp/keys.h"

#include <stdlib.h>
#include <string.h>

#define TASKS_PER_USER 1024
#define TOOL_NAME_BYTES 512
#define LONGEST_TTL_MS (INT64_C(24) * 60 * 60 * 1000)

struct task {
    struct link in_user;
    struct link in_instance;
    struct task_table *table;
    struct instance *instance; /* NULL at an upstream that has no sessions */
    struct digest key;
    struct digest owner;
    struct requirement requirement; /* of the call that created it */
    uint64_t created_at;
    uint64_t live_until;
    bool has_ttl;
    char tool[];
};

struct user_tasks {
    struct link link;
    struct list tasks; /* the oldest first */
};

bool tasks_is_method(const char *method)
{
    return slice_is_caseless(slice_first(slice_of(method), sizeof("tasks/") - 1), "tasks/");
}

static struct digest digest_owner(const struct principal *principal)
{
    struct buffer owner = {0};
    backend_write_owner(&owner, principal);
    struct digest digest = digest_of(buffer_slice(&owner));
    buffer_free(&owner);
    return digest;
}

/* Each child has ids of its own. At an upstream an id is one task, in whichever session. */
static struct digest key_of(const struct instance *instance, struct slice id)
{
    struct arena arena = {0};
    struct buffer key = {0};
    uintptr_t child = instance->backend->settings->kind == BACKEND_STDIO ? (uintptr_t)instance : 0;
    buffer_append(&key, (struct slice){(const char *)&child, sizeof(child)});
    /* An id that does not decode without loss has to be spelled the same. */
    const char *text = span_text(&arena, id);
    buffer_append_byte(&key, text ? 't' : 's');
    buffer_append(&key, text ? slice_of(text) : id);
    struct digest digest = digest_of(buffer_slice(&key));
    buffer_free(&key);
    arena_free(&arena);
    return digest;
}

static struct task *find(const struct relays *relays, const struct instance *instance,
                         struct slice id)
{
    if (!instance || span_type(id) != SPAN_STRING)
        return NULL;
    struct digest key = key_of(instance, id);
    struct task *task = map_get(&relays->tasks.by_key, digest_slice(&key));
    return task && (!task->instance || task->instance == instance) ? task : NULL;
}

bool task_is_usable(const struct relays *relays, const struct instance *instance,
                    const struct caller *caller, struct slice id)
{
    const struct task *task = find(relays, instance, id);
    struct digest owner = digest_owner(&caller->principal);
    return task && digest_equal(&task->owner, &owner) &&
           authorize_caller(caller, &task->requirement);
}

static bool method_names_task(const char *method)
{
    return tasks_is_method(method) && !text_equal(method, "tasks/list");
}

/* The member `name` of `object`. If parsers could differ on that, `false`, which is no task id. */
static struct slice unambiguous_member(struct slice object, const char *name)
{
    struct arena arena = {0};
    struct slice value = SLICE_ABSENT;
    bool ambiguous = keys_read(&arena, object, (const char *[]){name, NULL}, &value) != NULL;
    arena_free(&arena);
    return ambiguous ? SLICE("false") : value;
}

static struct slice listened_ids(const struct call *call)
{
    return text_equal(call->method, "subscriptions/listen")
               ? unambiguous_member(span_get(call->params, "notifications"), "taskIds")
               : SLICE_ABSENT;
}

bool tasks_are_the_subject(const struct relay *relay)
{
    const struct call *call = relay->call;
    struct slice listened = listened_ids(call);
    struct slice rest = span_type(listened) == SPAN_ARRAY ? span_inside(listened) : SLICE_ABSENT;
    struct slice first;
    return method_names_task(call->method) || span_next_element(&rest, &first);
}

bool tasks_are_usable(const struct relay *relay, const struct instance *instance,
                      const struct caller *caller)
{
    const struct relays *relays = relay->relays;
    struct slice related = span_get(relay->call->meta, META_RELATED_TASK);
    struct slice listened = listened_ids(relay->call);
    bool usable = span_type(listened) <= SPAN_NULL || span_type(listened) == SPAN_ARRAY;
    struct slice id;
    for (struct slice rest = span_inside(listened); usable && span_next_element(&rest, &id);)
        usable = task_is_usable(relays, instance, caller, id);
    if (usable && span_type(related) > SPAN_NULL)
        usable = task_is_usable(relays, instance, caller, unambiguous_member(related, "taskId"));
    if (usable && method_names_task(relay->call->method))
        usable = task_is_usable(relays, instance, caller, relay->fields.task_id);
    return usable;
}

void tasks_refuse(struct relay *relay, const struct catalogue *catalogue)
{
    const struct caller *caller = &relay->call->caller;
    if (caller->era == ERA_PER_REQUEST && catalogue &&
        capabilities_have_tasks(catalogue->capabilities) &&
        !capabilities_have_tasks(caller->capabilities))
        rounds_refuse_missing_capability(relay, SLICE(CAPABILITIES_OF_TASKS));
    else
        relay_refuse(relay, RPC_INVALID_PARAMS, NO_SUCH_TASK);
}

static void set_live_until(struct task *task, uint64_t until)
{
    struct instance *instance = task->instance;
    bool was_last = instance && task->live_until == instance->needed_until;
    task->live_until = until;
    if (instance && until >= instance->needed_until) {
        instance->needed_until = until;
    } else if (was_last) {
        instance->needed_until = 0;
        LIST_EACH (link, &instance->tasks) {
            const struct task *other = CONTAINER_OF(link, struct task, in_instance);
            if (other->live_until > instance->needed_until)
                instance->needed_until = other->live_until;
        }
    }
}

static void forget(struct task *task)
{
    set_live_until(task, 0);
    map_remove(&task->table->by_key, digest_slice(&task->key));
    list_remove(&task->in_user);
    list_remove(&task->in_instance);
    free(task);
}

/* A task with no ttl is live until it is seen to have ended. */
static void take_status(struct task *task, struct slice object, bool has_ended)
{
    struct slice status = span_get(object, "status");
    int64_t ttl;
    if ((span_integer(span_get(object, "ttl"), &ttl) ||
         span_integer(span_get(object, "ttlMs"), &ttl)) &&
        ttl >= 0) {
        task->has_ttl = true;
        set_live_until(task,
                       task->created_at + (uint64_t)(ttl < LONGEST_TTL_MS ? ttl : LONGEST_TTL_MS));
    } else if (!task->has_ttl && (has_ended || span_is(status, "completed") ||
                                  span_is(status, "failed") || span_is(status, "cancelled"))) {
        set_live_until(task, 0);
    }
}

void tasks_note_status(const struct relays *relays, struct instance *instance, struct slice task)
{
    struct task *known = find(relays, instance, span_get(task, "taskId"));
    if (known)
        take_status(known, task, false);
}

static struct list *tasks_of(struct task_table *table, const struct principal *principal)
{
    struct slice key = slice_of(principal_account(principal));
    struct user_tasks *user = map_get(&table->by_user, key);
    if (!user) {
        user = memory_new(sizeof(*user));
        map_put(&table->by_user, key, user);
        list_append(&table->users, &user->link);
    }
    return &user->tasks;
}

static void record(const struct relay *relay, struct slice object)
{
    const struct call *call = relay->call;
    struct instance *instance = relay->instance;
    struct task_table *table = &relay->relays->tasks;
    struct slice id = span_get(object, "taskId");
    if (span_type(id) != SPAN_STRING)
        return;
    /* A server that restarts may count from 1 again, so an id belongs to whoever got it last. */
    struct digest key = key_of(instance, id);
    struct task *earlier = map_get(&table->by_key, digest_slice(&key));
    if (earlier)
        forget(earlier);
    struct slice tool = slice_of(call->requirement.tool);
    if (tool.length > TOOL_NAME_BYTES)
        return;
    struct list *own = tasks_of(table, &call->caller.principal);
    if (own->count >= TASKS_PER_USER)
        forget(CONTAINER_OF(own->first, struct task, in_user));

    struct task *task = memory_new(sizeof(*task) + tool.length + 1);
    task->table = table;
    task->key = key;
    task->owner = digest_owner(&call->caller.principal);
    task->requirement = call->requirement;
    task->requirement.member = NULL;
    if (call->requirement.tool)
        task->requirement.tool = memcpy(task->tool, call->requirement.tool, tool.length);
    task->created_at = backend_now(relay->backend);
    map_put(&table->by_key, digest_slice(&key), task);
    list_append(own, &task->in_user);
    if (relay->backend->settings->kind == BACKEND_STDIO || instance->era == ERA_HANDSHAKE) {
        task->instance = instance;
        list_append(&instance->tasks, &task->in_instance);
    }
    set_live_until(task, task->created_at + LONGEST_TTL_MS);
    take_status(task, object, false);
}

/* In the handshake era the client asks for a task; in the other, the backend decides. */
static struct slice new_task(const struct relay *relay, struct slice result)
{
    const struct caller *caller = &relay->call->caller;
    if (caller->era == ERA_HANDSHAKE)
        return relay->fields.task.data ? span_get(result, "task") : SLICE_ABSENT;
    bool possible = span_get(caller->capabilities, "extensions").data != NULL;
    return possible && span_is(span_get(result, "resultType"), "task") ? result : SLICE_ABSENT;
}

void tasks_note_result(const struct relay *relay, struct slice result)
{
    const struct call *call = relay->call;
    if (!result.data || !relay->instance || call->caller.era != relay->era)
        return;
    if (!tasks_is_method(call->method)) {
        record(relay, new_task(relay, result));
        return;
    }
    struct task *task = find(relay->relays, relay->instance, relay->fields.task_id);
    bool is_final_result = text_equal(call->method, "tasks/result");
    if (task)
        take_status(task, is_final_result ? SLICE_ABSENT : result, is_final_result);
}

/* Any other result passes byte for byte, whatever its members are called. */
struct slice tasks_result_for_caller(struct arena *arena, const struct relay *relay,
                                     struct slice result)
{
    const struct call *call = relay->call;
    if (!call->caller.in_bundle)
        return result;
    bool is_task = !text_equal(call->method, "tasks/result") &&
                   (tasks_is_method(call->method) || new_task(relay, result).data);
    bool is_of_task = tasks_is_method(call->method) || span_get(call->meta, META_RELATED_TASK).data;
    if (!is_task && !is_of_task)
        return result;
    return task_ids_for_client(arena, result, call->caller.service->name,
                               is_task ? TASK_IDS_EVERYWHERE : TASK_IDS_IN_META);
}

void tasks_drop(struct instance *instance)
{
    instance->needed_until = 0;
    for (struct link *link; (link = list_shift(&instance->tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, in_instance);
        task->instance = NULL;
        forget(task);
    }
}

void tasks_free(struct task_table *table)
{
    for (struct link *link; (link = list_shift(&table->users));) {
        struct user_tasks *user = CONTAINER_OF(link, struct user_tasks, link);
        for (struct link *held; (held = list_shift(&user->tasks));)
            forget(CONTAINER_OF(held, struct task, in_user));
        free(user);
    }
    map_free(&table->by_user);
    map_free(&table->by_key);
}
