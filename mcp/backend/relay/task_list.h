/*
 * tasks/list, which a server answers with every task that it has. Its cursor is often the id of the
 * last of those, whoever's that is. So postern keeps the cursor, and gives the client a random one.
 */
#pragma once

#include "mcp/backend/relay/relay.h"

/* Sets the relay's `cursor` from its client's. False if postern did not give it that cursor. */
bool task_list_read_cursor(struct relay *relay, const struct instance *instance);

/* Ends the relay with the part of `result` that its caller may see. */
void task_list_finish(struct relay *relay, struct slice result);

/* Forgets the cursors of an instance whose channel has closed. */
void task_list_drop(struct instance *instance);
