/* What a caller may do on one service at this moment. It is worked out anew every time. */
#pragma once

#include "core/crypto/digest.h"
#include "core/policy/policy.h"
#include "mcp/rows/reading.h"

struct auth_context {
    const struct policy *policy;
    const struct service *service;
    struct principal principal;
    scope_set held;    /* by this token, under today's policy */
    scope_set allowed; /* that a step-up could reach */

    bool has_token; /* false for `postern stdio`, whose user holds all that is allowed */
    struct digest token;
    const char *dpop_jkt; /* the thumbprint of the key that the token is bound to, or NULL */
    int64_t grant_id;
    const char *label; /* of a personal token, or NULL */
    int64_t expires_at;
    int64_t last_used_at;
    int64_t withdrawals; /* see struct access */
};

enum verdict {
    VERDICT_UNAVAILABLE, /* the database could not answer, or the reading is waiting for it */
    VERDICT_UNKNOWN,     /* never issued, or revoked; the context has no principal */
    VERDICT_EXPIRED,
    VERDICT_WITHDRAWN, /* only from auth_context_check_grant() */
    VERDICT_FOREIGN,   /* issued for another service, or for what this one used to be */
    VERDICT_CLOSED,    /* the policy no longer admits its holder */
    VERDICT_UNBOUND,   /* a bearer token, which the service does not take */
    VERDICT_VALID,
};

/* For any verdict but VERDICT_VALID. */
const char *verdict_reason(enum verdict verdict);

/* Reads `policy`, `service` and either the token or `principal.user_id`, and sets the rest. */
enum verdict auth_context_check(struct reading *reading, struct arena *arena,
                                struct auth_context *auth);

/* Checks an earlier context again, against the service of the same name in `policy`. */
enum verdict auth_context_check_again(struct reading *reading, struct arena *arena,
                                      const struct policy *policy,
                                      const struct auth_context *earlier,
                                      struct auth_context *auth);

/*
 * After auth_context_check_again() of a token that has run out: checks its grant in its place.
 * `auth` gets no scope that `earlier` lacked, and the latest expiry among the grant's tokens.
 */
enum verdict auth_context_check_grant(struct reading *reading, struct arena *arena,
                                      const struct auth_context *earlier,
                                      struct auth_context *auth);

/* A copy that lives, with its policy, as long as `arena`. */
struct auth_context auth_context_keep(struct arena *arena, const struct auth_context *auth);

/* Replaces `names`, which is NULL or on the heap, with the names of the scopes that are held. */
void auth_context_copy_scope(const struct auth_context *auth, char **names);

bool auth_context_is_personal_token(const struct auth_context *auth);

/* Queues an audit row about the holder. */
void auth_context_audit(const struct mcp_environment *environment, const struct auth_context *auth,
                        const char *event, const char *detail);

/* Likewise for a refusal. A personal token has no client to name it, so it follows the reason. */
void auth_context_audit_refusal(const struct mcp_environment *environment,
                                const struct auth_context *auth, const char *event,
                                const char *reason);
