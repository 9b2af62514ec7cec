/*
 * The gate checks a request as it arrives. Whatever stays open afterwards, a call, a stream or a
 * watch, holds a lease, and is ended within a second of losing the access that let it in.
 *
 * Twice a second, while there are leases, one number is read from the database. Leases are checked
 * again only if it grew, if the policy changed, or as they expire. A new lease is checked once
 * regardless, which covers a revocation between its request's check and its start.
 *
 * A call may take longer than its token has left. If the token expires as scheduled and the client
 * has refreshed, the call goes on under the newer token. A stream does not: it has no end of its
 * own, so a stolen token would keep it open for ever.
 */
#pragma once

#include "mcp/gate/auth_context.h"

struct ending {
    const char *reason;
    bool orderly; /* the service is stopping or changing, and access was not withdrawn */
};

struct lease {
    struct auth_context *auth; /* the owner keeps it, and its policy */
    bool follows_refresh;      /* it is a call, whose token and expiry in `auth` may be replaced */
    /* Whether what is open may go on under a token that is still valid. NULL: it may. */
    bool (*allows)(struct lease *lease, const struct auth_context *now);
    /* Called at most once, with the lease already released. */
    void (*end)(struct lease *lease, struct ending ending);

    struct link link;
    int64_t expires_at;
};

struct leases;

struct leases *leases_new(const struct mcp_environment *environment);

/* Before the first lease and after each reload. */
void leases_configure(struct leases *leases, const struct policy *policy);
const struct policy *leases_policy(const struct leases *leases);

/* Also for a lease that is held already, after its `auth` changed. */
void lease_hold(struct leases *leases, struct lease *lease);

/* auth_context_check_again() under the policy in force, following a refresh if the lease does. */
enum verdict lease_check(struct leases *leases, struct arena *arena, struct lease *lease,
                         struct auth_context *now);

/* Does nothing if the lease is not held. */
void lease_release(struct lease *lease);

void leases_end_all(struct leases *leases);

/* With none held. The memory goes when the loop next runs. */
void leases_free(struct leases *leases);
