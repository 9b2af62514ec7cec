/*
 * How the event loop reads the store.
 *
 * A database across the network is read by workers, into a cache. SQLite is read on the spot, and
 * only the gate's check of a request's headers uses the cache. When a row or the epoch
 * is not at hand the read gives STORE_BUSY, and reading_is_waiting() becomes true. The caller
 * then drops what it has worked out, and runs the same step again when `ready` is called. So a step
 * has no effect until it has read all that it needs.
 *
 * A reading first learns `access_epoch`, from one read that began after it asked and that serves
 * all who wait. It may then use the cached rows that were read under that epoch or a later one.
 * Other rows are fetched for it alone and kept until it ends, so a step finishes however often the
 * epoch moves. That there is no such row is never cached.
 */
#pragma once

#include "core/policy/policy.h"
#include "mcp/environment.h"

struct address;

struct reading {
    /* The owner sets these, and zeroes the rest. */
    const struct mcp_environment *environment;
    void (*ready)(struct reading *reading); /* may be NULL; never called from within a read */
    const char *subject;                    /* in whose turn rows are fetched; NULL for postern */
    const struct address *peer;             /* in place of `subject`, for an unknown caller */
    bool shares_epoch;      /* with SQLite too, it waits for the epoch and then uses the cache */
    bool takes_last_epoch;  /* which is at most a quarter of a second old, and needs no wait */
    bool outlasts_failover; /* it waits for a minute, where a new request gives up in seconds */

    int64_t generation; /* of the cache, when it learned the epoch; 0 until then */
    struct map fetched;
    struct list entries; /* the same */
    size_t fetching;     /* how many of them a worker has */
    bool lost_a_row;
    bool has_failed;
    uint64_t waiting_since; /* loop time; 0 if it never had to */
    struct link link;       /* while it waits */
};

/* One read of the store. All but `follows_epoch` and `row_size` say which row it is. */
struct query {
    enum store_result (*read)(struct store *store, struct arena *arena, const struct query *query,
                              void *row);
    size_t row_size;
    bool follows_epoch; /* every change to the row that bears on access moves the epoch */
    struct digest digest;
    int64_t number;
    const char *texts[4];
    const struct policy *policy;
    const struct service *service; /* of `policy` */
};

/* Strings in `row` last as long as `arena`, which may be NULL if there are none. */
enum store_result reading_get(struct reading *reading, struct arena *arena,
                              const struct query *query, void *row);

/* A number that changes whenever any process takes access away. */
enum store_result reading_epoch(struct reading *reading, int64_t *epoch);

/* Asks for the epoch ahead of the first read, and is true while the reading waits for it. */
bool reading_awaits_epoch(struct reading *reading);

bool reading_is_waiting(const struct reading *reading);

/* Stops waiting and forgets what was read. The reading may then be used anew. */
void reading_end(struct reading *reading);

/* Reads the epoch once on this thread. That of a remote store is from then on read by workers. */
struct row_cache *row_cache_new(const struct mcp_environment *environment);

/* After a write that changes a cached row and does not move the epoch. */
void row_cache_forget(struct row_cache *cache, const struct query *query);

/* For a remote store: whether the epoch was read a moment ago. */
bool row_cache_is_current(const struct row_cache *cache);

/* Before the workers stop. Every reading fails from now on. */
void row_cache_stop(struct row_cache *cache);

/* Once every reading has ended. The memory goes when the loop next runs. */
void row_cache_free(struct row_cache *cache);
