/* Answers look-ups with an instance's catalogue, making them wait until it has one. */
#pragma once

#include "mcp/backend/instance/pool.h"

/* A user who has yet to connect gets the catalogue of unconnected.h. */
void lookup_begin(struct pool *pool, struct lookup *lookup);
void lookup_forget(struct lookup *lookup);

/* Answers those that wait on the instance: all, or only those that need no tools. */
void lookups_answer(struct instance *instance, bool with_tools);
void lookups_fail(struct instance *instance, const char *why);

/* Fails those that wait for the store. */
void lookups_fail_unread(struct pool *pool, const char *why);

/* Has the backend take those that wait on it anew, since their user is no longer connected. */
void lookups_restart(struct instance *instance);
