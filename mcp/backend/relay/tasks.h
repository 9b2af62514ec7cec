/*
 * Task handles pass through unchanged. A shared child or an upstream may show any task to anybody
 * who names it, so we remember who was given each handle, and let nobody else use or list it.
 */
#pragma once

#include "mcp/backend/relay/relay.h"

bool tasks_is_method(const char *method);

/* `id` is a span. */
bool task_is_owned(const struct relays *relays, const struct principal *principal, struct slice id);

/* Whether every task that the relay's call names is the caller's. */
bool tasks_are_owned(const struct relay *relay);

/* If the result is a new task's handle, records the relay's caller as its owner. */
void tasks_note_result(const struct relay *relay, struct slice result);

/* Writes a result of tasks/list without the tasks of other callers. */
void tasks_write_own(struct buffer *out, const struct relay *relay, struct slice result);
