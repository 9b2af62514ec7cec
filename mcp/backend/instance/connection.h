/*
 * Keeps instances in step with their user's connection, whichever process changes it. A group holds
 * the connection's stamp, and an instance the stamp that it was launched under. An instance with
 * another stamp than its group's takes no new call. It ends once its calls have, or at once if the
 * user has disconnected.
 *
 * For a service without connections every stamp is 0, and nothing here reads the store.
 */
#pragma once

#include "mcp/backend/instance/instance.h"

/* Reads the store, and tells the group's watchers of a change. Runs no callback. */
enum connection_state connection_check(struct isolation_group *group, struct reading *reading);

/* Likewise, without waiting: if the row is not at hand, it gives what the group last learned. */
enum connection_state connection_follow(struct isolation_group *group);

bool connection_is_current(const struct instance *instance);

/* Whether a remote store has yet to give them. The pool is told to launch once it has. */
bool connection_awaits_secrets(struct instance *instance);

/* Opens the user's secrets for a launch, into `instance->hidden`. */
bool connection_load_secrets(struct instance *instance, struct error *error);

/* Returns whether it needs further ticks. */
bool connections_tick(struct pool *pool);
