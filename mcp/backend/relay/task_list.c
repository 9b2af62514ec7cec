#include "mcp/backend/relay/task_list.h"

#include "core/crypto/random.h"
#include "core/json/write.h"
#include "mcp/backend/instance/instance.h"
#include "mcp/backend/relay/tasks.h"

#include <stdlib.h>

#define CURSORS_PER_USER 16
#define CURSOR_BYTES 4096

struct cursor {
    struct link link;
    struct arena arena;
    const char *subject;
    const char *ours;
    struct slice servers; /* a span */
};

static void forget(struct cursor *cursor)
{
    list_remove(&cursor->link);
    arena_free(&cursor->arena);
    free(cursor);
}

bool task_list_read_cursor(struct relay *relay, const struct instance *instance)
{
    struct slice sent = span_get(relay->call->params, "cursor");
    if (span_type(sent) <= SPAN_NULL)
        return true;
    const char *subject = principal_subject(&relay->round, &relay->call->caller.principal);
    LIST_EACH (link, &instance->task_cursors) {
        const struct cursor *cursor = CONTAINER_OF(link, struct cursor, link);
        if (span_is(sent, cursor->ours) && text_equal(cursor->subject, subject)) {
            relay->cursor = arena_slice(&relay->round, cursor->servers);
            return true;
        }
    }
    return false;
}

static const char *keep_cursor(const struct relay *relay, struct slice servers)
{
    struct cursor *cursor = memory_new(sizeof(*cursor));
    struct arena *arena = &cursor->arena;
    cursor->subject = arena_string(arena, principal_subject(arena, &relay->call->caller.principal));
    cursor->ours = random_id(arena, "");
    cursor->servers = arena_slice(arena, servers);

    struct cursor *oldest = NULL;
    size_t count = 0;
    LIST_EACH (link, &relay->instance->task_cursors) {
        struct cursor *other = CONTAINER_OF(link, struct cursor, link);
        if (text_equal(other->subject, cursor->subject) && count++ == 0)
            oldest = other;
    }
    if (count >= CURSORS_PER_USER)
        forget(oldest);
    list_append(&relay->instance->task_cursors, &cursor->link);
    return cursor->ours;
}

void task_list_finish(struct relay *relay, struct slice result)
{
    struct slice next = span_get(result, "nextCursor");
    if (next.length > CURSOR_BYTES) {
        relay_abort(relay, "its cursor for tasks/list is longer than 4 KB");
        return;
    }
    struct buffer own = {0};
    write_object(&own, NULL);
    write_members(&own, result, (const char *[]){"tasks", "nextCursor", NULL});
    write_array(&own, "tasks");
    struct slice rest = span_inside(span_get(result, "tasks"));
    for (struct slice task; span_next_element(&rest, &task);) {
        tasks_note_status(relay->relays, relay->instance, task);
        if (task_is_usable(relay->relays, relay->instance, &relay->call->caller,
                           span_get(task, "taskId")))
            write_span(&own, NULL, task);
    }
    write_array_end(&own);
    if (span_type(next) == SPAN_STRING)
        write_text(&own, "nextCursor", keep_cursor(relay, next));
    write_object_end(&own);
    relay_finish(relay, &(struct outcome){.result = buffer_slice(&own)});
    buffer_free(&own);
}

void task_list_drop(struct instance *instance)
{
    for (struct link *link; (link = list_shift(&instance->task_cursors));)
        forget(CONTAINER_OF(link, struct cursor, link));
}
