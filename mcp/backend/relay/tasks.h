/*
 * Task handles pass through unchanged, and a server may show any task to anybody who names it. So
 * postern records each handle, and lets a caller use or list it only if all of these hold:
 *
 * - It was given to the same user and client.
 * - The caller could make the call that created the task.
 * - The child or upstream session that created it is still there. The next may reuse the id.
 *
 * A task also keeps that instance from ending as idle, until its ttl has passed.
 */
#pragma once

#include "mcp/backend/base/task_ids.h"
#include "mcp/backend/relay/relay.h"

bool tasks_is_method(const char *method);

/* `instance` is the one that knows the task by `id`, a span. */
bool task_is_usable(const struct relays *relays, const struct instance *instance,
                    const struct caller *caller, struct slice id);

/*
 * Whether `caller` may use every task that the relay's call names, at this instance. `instance` is
 * NULL for a backend that has none.
 */
bool tasks_are_usable(const struct relay *relay, const struct instance *instance,
                      const struct caller *caller);

/* Whether the call acts on particular tasks, as tasks/get does, or listens to them. */
bool tasks_are_the_subject(const struct relay *relay);

/* Ends the relay of a call that names a task which it may not use. */
void tasks_refuse(struct relay *relay, const struct catalogue *catalogue);

/* Records a new task in a result, or what the result says of a known one. */
void tasks_note_result(const struct relay *relay, struct slice result);

/* A result of the relay's call, with the task ids in the form that its caller knows. */
struct slice tasks_result_for_caller(struct arena *arena, const struct relay *relay,
                                     struct slice result);

/* Takes the status and ttl from a Task object. */
void tasks_note_status(const struct relays *relays, struct instance *instance, struct slice task);

/* Forgets the tasks of an instance whose channel has closed. */
void tasks_drop(struct instance *instance);

void tasks_free(struct task_table *table);
