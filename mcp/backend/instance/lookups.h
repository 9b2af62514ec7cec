/* Answers look-ups with an instance's catalogue, making them wait until it has one. */
#pragma once

#include "mcp/backend/instance/pool.h"

void lookup_start(struct pool *pool, struct lookup *lookup);
void lookup_forget(struct lookup *lookup);

/* Answers those that wait on the instance: all, or only those that need no tools. */
void lookups_answer(struct instance *instance, bool with_tools);
void lookups_fail(struct instance *instance, const char *why);

/* Has the backend take those that wait on it anew, since their user is no longer connected. */
void lookups_restart(struct instance *instance);
