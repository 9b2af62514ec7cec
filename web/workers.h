/*
 * Threads for work that blocks. Each lane has its own threads and its own bounded queue, so that
 * one kind of slow work never delays another.
 *
 * One sender can fill a queue, so each lane also has a reserve queue, of which each sender may take
 * only a small share. Workers take from the two in turn. Senders are identified for this only when
 * the main queue is full.
 */
#pragma once

#include "core/base/list.h"

#include <stdbool.h>
#include <uv.h>

enum lane {
    LANE_TOKEN,    /* tokens: waits on the database and nothing else */
    LANE_PAGE,     /* pages and registration: likewise, but open to anyone */
    LANE_PASSWORD, /* Argon2id */
    LANE_OUTBOUND, /* waits on another host */
    LANE_SERVICE,  /* database writes of MCP calls */
    LANE_READ,     /* their reads, which must not queue behind writes that wait for the lock */
    LANE_COMMIT,   /* the continuations of jobs, which wait for a commit */
    LANE_LOOP,     /* no worker: a route that never blocks runs on the event loop itself */
};

/* Embedded in the caller's own structure, which must live until `done` is called. */
struct job {
    void (*work)(struct job *job);         /* on a worker */
    void (*continuation)(struct job *job); /* if `work` set it: next, as a rule on LANE_COMMIT */
    void (*done)(struct job *job);         /* afterwards, on the event loop */
    struct link link;
    const char *sender; /* while it is in the reserve */
};

struct workers;

struct workers *workers_start(uv_loop_t *loop);

/* False if the lane is full or stopping; none of its functions is then called. */
bool workers_submit(struct workers *workers, enum lane which, struct job *job);

/*
 * For a job that workers_submit() refused. `sender` lives as long as the job. A sender that is only
 * an address is not `authenticated`, and all such senders share half of the reserve.
 */
bool workers_submit_to_reserve(struct workers *workers, enum lane which, struct job *job,
                               const char *sender, bool authenticated);

/* Waits for every accepted job and calls its `done`. Later jobs are refused. */
void workers_stop(struct workers *workers);

/* After workers_stop(). The memory goes when the loop next runs. */
void workers_free(struct workers *workers);
