/*
 * Two members of a bundle may number their tasks alike. So a client of a bundle knows a task as
 * MEMBER:ID, and a member never sees that form.
 *
 * Each function returns `object` itself if it names no task, and otherwise a copy in `arena`.
 */
#pragma once

#include "mcp/call.h"

#define META_RELATED_TASK "io.modelcontextprotocol/related-task"

enum task_id_places {
    TASK_IDS_EVERYWHERE, /* "taskId", and that of "task", "tasks" and the related task */
    TASK_IDS_IN_META,    /* the others are the client's own, as in a question and its answer */
};

struct slice task_ids_for_client(struct arena *arena, struct slice object, const char *member,
                                 enum task_id_places places);

/* An id of another member stays as it is, so this one knows no such task. */
struct slice task_ids_for_member(struct arena *arena, struct slice object, const char *member,
                                 enum task_id_places places);

/* The member that a client's id names, or NULL. `own` gets the member's id, as a span. */
const struct bundle_member *task_id_member(struct arena *arena, const struct service *bundle,
                                           struct slice id, struct slice *own);

/* sink->notify(), with the task ids in the form that this caller knows. */
void task_ids_notify(const struct caller *caller, struct sink *sink, const char *method,
                     struct slice params);
