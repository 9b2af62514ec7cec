/* Work that a worker does again and again, with a pause after each run. */
#pragma once

#include "core/policy/policy.h"
#include "mcp/environment.h"

struct periodic_job {
    /* The owner sets these and zeroes the rest. */
    const struct mcp_environment *environment;
    struct policy *const *policy_in_force; /* NULL if `run` needs no policy */
    enum lane lane;
    uint64_t period_ms;
    bool (*run)(struct periodic_job *periodic); /* true if it has more to do at once */

    uv_timer_t timer;
    bool is_running;
    struct job job; /* while it runs, the worker owns this and the members below */
    const struct policy *policy;
    bool has_more;
};

/* The first run comes after `delay_ms`. */
void periodic_job_start(struct periodic_job *periodic, uint64_t delay_ms);

/* A pause that has begun starts over. */
void periodic_job_set_period(struct periodic_job *periodic, uint64_t period_ms);

/* Call this after workers_stop(), and run the loop before the job's memory goes. */
void periodic_job_close(struct periodic_job *periodic);
