/* Has upstreams revoke the logins that were removed, whichever process removed them. */
#pragma once

#include "core/policy/policy.h"
#include "mcp/environment.h"

struct revoker {
    const struct mcp_environment *environment;
    struct policy *const *policy; /* where the server keeps the one in force */
    uv_timer_t timer;
    struct job job;
    const struct policy *job_policy; /* while the job runs */
    bool has_more;
};

/* The owner fills in the first two members, and closes `timer` after workers_stop(). */
void revoker_start(struct revoker *revoker);

/* After the policy has changed. */
void revoker_wake(struct revoker *revoker);
