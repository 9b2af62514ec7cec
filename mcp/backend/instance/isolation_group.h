/*
 * The callers who may share an instance: one user through one client or, if the service's
 * isolation is "shared", everybody. Watchers belong to the group, so they outlast its instances.
 */
#pragma once

#include "mcp/backend/base/watcher.h"
#include "mcp/backend/instance/pool.h"

enum connection_state {
    CONNECTION_UNKNOWN, /* the database cannot answer, or has yet to */
    CONNECTION_MISSING,
    CONNECTION_PRESENT, /* or not needed */
};

struct isolation_group {
    struct link link;
    struct pool *pool;
    struct backend *backend;
    struct buffer key;
    struct list instances;
    struct watchers watchers;
    uint64_t used_at;
    int64_t connection_stamp; /* see connection.h */
    enum connection_state connection;
    int64_t connection_generation; /* of the reading that gave those two */

    unsigned failures; /* in a row */
    uint64_t retry_at;
    char *last_failure;

    struct deferred release;
};

/* `principal` is NULL for the warm-up. The first returns NULL where the second makes a group. */
struct isolation_group *isolation_group_find(struct pool *pool, const struct principal *principal);
struct isolation_group *isolation_group_get(struct pool *pool, const struct principal *principal);

/* For a watch that was started on a group's watchers. */
struct isolation_group *isolation_group_of_watch(const struct watch *watch);

/* The instance that serves this caller, if there is one. */
struct instance *isolation_group_find_instance(struct isolation_group *group,
                                               const struct caller *caller);

/* The same, queueing a launch if need be. NULL, with the reason, if there can be none now. */
struct instance *isolation_group_instance_for(struct pool *pool, const struct caller *caller,
                                              struct error *error);

/* Launches the server once, for no user, to learn its identity and tools, if it can in `era`. */
void isolation_group_warm_up(struct pool *pool, enum era era);

/* Each failure in a row doubles the wait before the next launch. */
void isolation_group_note_failure(struct isolation_group *group, const char *why);

void isolation_groups_tick(struct pool *pool);
void isolation_groups_end(struct pool *pool);
