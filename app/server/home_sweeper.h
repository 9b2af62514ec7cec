/* Removes the sandbox homes of users and clients that are gone, whichever process removed them. */
#pragma once

#include "core/policy/policy.h"
#include "mcp/environment.h"

struct home_sweeper {
    const struct mcp_environment *environment;
    struct policy *const *policy; /* where the server keeps the one in force */
    uv_timer_t timer;
    struct job job;
    const struct policy *job_policy; /* while the job runs */
};

/* The owner fills in the first two members, and closes `timer` after workers_stop(). */
void home_sweeper_start(struct home_sweeper *sweeper);
