/*
 * Threads for work that blocks. Each lane has its own threads and its own bounded queue, so that
 * one kind of slow work never delays another.
 * Within a lane, senders are served in turn (fair_queue.h).
 */
#pragma once

#include "core/base/waker.h"
#include "web/fair_queue.h"

#include <stdbool.h>
#include <uv.h>

enum lane {
    LANE_TOKEN,    /* tokens and ends of sessions: waits on the database and nothing else */
    LANE_PAGE,     /* pages and registration: likewise, but open to anyone */
    LANE_PASSWORD, /* Argon2id */
    LANE_OUTBOUND, /* waits on another host */
    LANE_UPSTREAM, /* refreshes and revokes users' logins upstream; the sender is the service */
    LANE_SERVICE,  /* database writes of MCP calls */
    LANE_READ,     /* their reads, which must not queue behind writes that wait for the lock */
    LANE_SEARCH,   /* their searches, which may go through a whole notebook */
    LANE_PROOF,    /* the signatures of their DPoP proofs */
    LANE_GATE,     /* reads a remote database for the event loop, which may not */
    LANE_EPOCH,    /* likewise, the one number that every request to a service waits for */
    LANE_FILES,    /* reads the configuration and the certificate again, and sweeps homes */
    LANE_LOOP,     /* no worker: a route that never blocks runs on the event loop itself */
};

struct workers;

/* Embedded in the caller's own structure, which must live until `done` is called. */
struct job {
    void (*work)(struct job *job); /* on a worker */
    void (*done)(struct job *job); /* afterwards, on the event loop */
    struct sender sender;
    bool displaced; /* it gave way to another sender's job, so only `done` is called */

    /* Private. */
    bool is_deferred; /* its waker has yet to be called */
    bool is_working;
    struct workers *workers;
    struct link link;
};

struct workers *workers_start(uv_loop_t *loop);

/* False if the lane has no room for this sender, or is stopping; no function is then called. */
bool workers_submit(struct workers *workers, enum lane which, struct job *job);

/*
 * For `work` that begins something which ends on another thread, such as a commit. `work` returns
 * and frees its thread, and `done` is called only when the waker has been called as well.
 */
struct waker workers_defer(struct job *job);

/* How many jobs have yet to start. */
size_t workers_waiting(struct workers *workers, enum lane which);

/* Waits for every accepted job and calls its `done`. Later jobs are refused. */
void workers_stop(struct workers *workers);

/* After workers_stop(). The memory goes when the loop next runs. */
void workers_free(struct workers *workers);
