/*
 * Reads the configuration again, on a worker: files, account look-ups and the database may all
 * take long. One reload runs at a time, and one that is asked for meanwhile follows it.
 */
#pragma once

#include "app/config/config.h"
#include "mcp/environment.h"
#include "web/workers.h"

/* Records a policy's services. The next reload does not wait for it. */
struct recording {
    struct job job;
    const struct policy *policy; /* retained while the job runs, and otherwise NULL */
    enum store_result result;
};

struct reload_outcome {
    uint64_t number; /* reloads are counted from 1 */
    int64_t at;
    bool refused;
    struct error error;     /* why, if it was */
    struct buffer warnings; /* a line each */
};

struct reload {
    /* The owner sets these and zeroes the rest. */
    const struct mcp_environment *environment;
    const struct config_options *options;
    struct config *config;                /* the one in force, which a reload replaces */
    void (*apply)(struct reload *reload); /* on the loop, once `config` is the new one */
    /* On the loop, once `last` was refused, or is in force and recorded. */
    void (*concluded)(struct reload *reload);
    bool stopped; /* set before the workers stop: nothing more is applied */

    uint64_t begun; /* the number of the latest */
    struct reload_outcome last;
    bool running;
    bool asked_again;
    size_t unreported; /* reloads that are in force, and wait for a recording */
    struct recording recording;

    struct job job; /* while it runs, the worker owns this and the members below */
    struct config fresh;
    struct reload_outcome pending;
};

void reload_request(struct reload *reload);

/* Once the workers have stopped. */
void reload_free(struct reload *reload);

/* Logs each service that cannot start, with the reason. */
void reload_warn_of_stopped(const struct policy *policy, const struct log *log);
