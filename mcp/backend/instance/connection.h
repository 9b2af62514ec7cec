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

enum connection_state {
    CONNECTION_UNKNOWN, /* the database cannot answer */
    CONNECTION_MISSING,
    CONNECTION_PRESENT, /* or not needed */
};

/* Reads the store, and tells the group's watchers of a change. Runs no callback. */
enum connection_state connection_follow(struct isolation_group *group);

/* Likewise, for the group of a caller. */
enum connection_state connection_of_caller(struct pool *pool, const struct caller *caller);

bool connection_is_current(const struct instance *instance);

/* Opens the user's secrets for a launch, into `instance->hidden`. */
bool connection_load_secrets(struct instance *instance, struct error *error);

/* Returns whether it needs further ticks. */
bool connections_tick(struct pool *pool);
