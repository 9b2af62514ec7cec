/*
 * The gate checks a request as it arrives. Whatever stays open afterwards, a call, a stream or a
 * watch, holds a lease, and is ended within a second of losing the access that let it in.
 *
 * Twice a second, while there are leases, one number is read from the database. Leases are checked
 * again only if it grew, if the policy changed, or as they expire. A new lease is checked once
 * regardless, which covers a revocation between its request's check and its start.
 *
 * While a remote database is away, leases go on for as long as a failover may take. Those that end
 * with their token still do so on time.
 *
 * An expiry that nobody caused need not end a lease. From then on the lease rests on the token's
 * grant, with no scope that the token lacked. The token's row may be swept meanwhile, so the grant
 * counts each shortening or revocation of one of its tokens, and one since admission ends the
 * lease.
 */
#pragma once

#include "mcp/gate/auth_context.h"

struct ending {
    const char *reason;
    bool orderly; /* the service is stopping or changing, and access was not withdrawn */
};

/* What becomes of a lease when its token runs out as scheduled. */
enum at_expiry {
    AT_EXPIRY_END,
    AT_EXPIRY_FINISH, /* for a call, which has an end of its own */
    /* Lasts while the grant has a live token, so it must carry nothing that a thief could use. */
    AT_EXPIRY_FOLLOW_GRANT,
};

struct lease {
    struct auth_context *auth; /* the owner keeps it, and its policy */
    enum at_expiry at_expiry;
    /* Whether what is open may go on under a token that is still valid. NULL: it may. */
    bool (*allows)(struct lease *lease, const struct auth_context *now);
    /* Called at most once, with the lease already released. */
    void (*end)(struct lease *lease, struct ending ending);

    struct link link;
    int64_t check_at; /* the expiry, as it was last read */
};

struct leases;

struct leases *leases_new(const struct mcp_environment *environment);

/* Before the first lease and after each reload. */
void leases_configure(struct leases *leases, const struct policy *policy);
const struct policy *leases_policy(const struct leases *leases);

/* Also for a lease that is held already, after its `auth` or `at_expiry` changed. */
void lease_hold(struct leases *leases, struct lease *lease);

/* auth_context_check_again() under the policy in force, and of the grant once the lease rests on
 * that. */
enum verdict lease_check(struct leases *leases, struct reading *reading, struct arena *arena,
                         struct lease *lease, struct auth_context *now);

/* Does nothing if the lease is not held. */
void lease_release(struct lease *lease);

void leases_end_all(struct leases *leases);

/* With none held. The memory goes when the loop next runs. */
void leases_free(struct leases *leases);
