/*
 * The JWT that tells an upstream who calls. A signature costs a fifth of a relayed call, so one is
 * sent again wherever a new one would have the same key and the same claims, `iat` and `exp`
 * included. So none is kept past the second in which it was signed.
 */
#pragma once

#include "core/policy/principal.h"
#include "mcp/environment.h"

/*
 * An assertion is signed by the key of our access tokens, so it differs from one in all that a
 * server might check: its type, an audience that is no service's URL, and no client_id or scope.
 */
#define ASSERTION_TYPE "postern-assertion+jwt"
#define ASSERTION_AUDIENCE_PREFIX "postern-backend:"

struct assertions;

struct assertion_target {
    const char *issuer;
    const char *audience;
    const char *service;
};

struct assertions *assertions_new(const struct mcp_environment *environment);
void assertions_free(struct assertions *assertions);

/* `principal` is NULL for nobody. The result is valid until the next call; NULL on failure. */
const char *assertions_get(struct assertions *assertions, const struct assertion_target *target,
                           const struct principal *principal);
