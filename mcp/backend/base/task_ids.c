#include "mcp/backend/base/task_ids.h"

#include "core/json/write.h"

#include <string.h>

#define DEPTH_MAX 2 /* that of the related task in `_meta` */

struct renaming {
    struct arena *arena;
    const char *member;
    struct slice (*rename)(struct arena *arena, struct slice id, const char *member);
    struct buffer out;
};

/* A span holds no NUL, and a service's name needs no escape. */
static struct slice with_member(struct arena *arena, struct slice id, const char *member)
{
    return slice_of(arena_format(arena, "\"%s:%.*s", member, (int)id.length - 1, id.data + 1));
}

static struct slice without_member(struct arena *arena, struct slice id, const char *member)
{
    const char *start = arena_format(arena, "\"%s:", member);
    if (!slice_starts_with(id, start))
        return id;
    struct slice rest = slice_after(id, strlen(start));
    return slice_of(arena_format(arena, "\"%.*s", (int)rest.length, rest.data));
}

static void write_renamed(struct renaming *renaming, const char *key, struct slice value,
                          enum task_id_places places, unsigned depth)
{
    static const char *const holders[] = {"task", "tasks", META_RELATED_TASK, "_meta", NULL};
    struct buffer *out = &renaming->out;
    struct slice rest = span_inside(value);
    struct span_member member;
    if (span_type(value) == SPAN_ARRAY && depth < DEPTH_MAX) {
        write_array(out, key);
        while (span_next_element(&rest, &member.value))
            write_renamed(renaming, NULL, member.value, places, depth + 1);
        write_array_end(out);
        return;
    }
    if (span_type(value) != SPAN_OBJECT) {
        write_span(out, key, value);
        return;
    }
    write_object(out, key);
    while (span_next_member(&rest, &member)) {
        bool applies = places == TASK_IDS_EVERYWHERE || span_is(member.key, "_meta");
        if (applies && span_is(member.key, "taskId") && span_type(member.value) == SPAN_STRING)
            member.value = renaming->rename(renaming->arena, member.value, renaming->member);
        if (applies && depth < DEPTH_MAX && span_is_among(member.key, holders))
            write_renamed(renaming, span_text(renaming->arena, member.key), member.value,
                          TASK_IDS_EVERYWHERE, depth + 1);
        else
            write_member(out, &member);
    }
    write_object_end(out);
}

static struct slice rename_all(struct renaming *renaming, struct slice object,
                               enum task_id_places places)
{
    if (!object.data || !memmem(object.data, object.length, "taskId", strlen("taskId")))
        return object;
    write_renamed(renaming, NULL, object, places, 0);
    struct slice copy = arena_slice(renaming->arena, buffer_slice(&renaming->out));
    buffer_free(&renaming->out);
    return copy;
}

struct slice task_ids_for_client(struct arena *arena, struct slice object, const char *member,
                                 enum task_id_places places)
{
    return rename_all(&(struct renaming){arena, member, with_member, {0}}, object, places);
}

struct slice task_ids_for_member(struct arena *arena, struct slice object, const char *member,
                                 enum task_id_places places)
{
    return rename_all(&(struct renaming){arena, member, without_member, {0}}, object, places);
}

const struct bundle_member *task_id_member(struct arena *arena, const struct service *bundle,
                                           struct slice id, struct slice *own)
{
    struct slice rest = span_type(id) == SPAN_STRING ? slice_after(id, 1) : SLICE_ABSENT;
    struct slice name;
    if (!slice_next(&rest, ':', &name) || !rest.data)
        return NULL;
    const struct bundle_member *member = service_member_named(bundle, arena_text(arena, name));
    if (member)
        *own = without_member(arena, id, member->service->name);
    return member;
}

void task_ids_notify(const struct caller *caller, struct sink *sink, const char *method,
                     struct slice params)
{
    struct arena arena = {0};
    if (caller->in_bundle)
        params = task_ids_for_client(&arena, params, caller->service->name, TASK_IDS_EVERYWHERE);
    sink->notify(sink, method, params);
    arena_free(&arena);
}
