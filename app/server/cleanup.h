/* What a server clears away in the background, whichever process left it behind. */
#pragma once

#include "app/server/periodic_job.h"

struct cleanup {
    struct periodic_job rows;   /* that have expired */
    struct periodic_job homes;  /* in the sandbox, of users and clients that are gone */
    struct periodic_job logins; /* at upstreams, which are revoked there once they are removed */
    int64_t clock_offset;       /* the wall clock minus the steady clock, when `rows` last ran */
};

/* `policy` is where the server keeps the one in force. */
void cleanup_start(struct cleanup *cleanup, const struct mcp_environment *environment,
                   struct policy *const *policy);

/* After each policy has come into force. */
void cleanup_configure(struct cleanup *cleanup, const struct policy *policy);

/* As periodic_job_close(). */
void cleanup_close(struct cleanup *cleanup);
