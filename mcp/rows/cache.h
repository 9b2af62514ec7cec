/*
 * Follows `access_epoch` for the readings that wait for it. Private to mcp/rows/.
 *
 * The cache counts its generations itself, since a restored database may repeat an epoch. A new
 * generation outdates every row at once, and the rows then leave with age.
 *
 * One round, a read of the epoch, runs at a time. It starts as the loop's turn ends, so that it
 * serves all the requests of that turn. A remote store also gets a round at each heartbeat.
 */
#pragma once

#include "mcp/rows/kept_rows.h"

struct row_cache {
    const struct mcp_environment *environment;
    bool is_remote;
    struct kept_rows rows;
    struct buffer key;

    int64_t epoch;
    int64_t generation;
    uint64_t unanswered_since; /* when the first round began that has not been answered, or 0 */
    bool has_failed;           /* the last round did */
    bool stopped;

    struct job round; /* while it runs, a worker has the next two */
    int64_t epoch_read;
    enum store_result result;
    bool is_in_round;

    /* Of the readings that wait. */
    struct list this_round;
    struct list next_round;
    struct list fetching;

    uv_prepare_t end_of_turn;
    uv_timer_t heartbeat;
};

/* Moves the reading to one of the cache's lists. */
void reading_wait_in(struct reading *reading, struct list *list);
void reading_wake(struct reading *reading);

/* Without this, the next round waits for the heartbeat. */
void row_cache_ask_for_round(struct row_cache *cache);
