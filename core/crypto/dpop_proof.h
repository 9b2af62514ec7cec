/*
 * A DPoP proof (RFC 9449 §4). It is checked in two steps, because its sender chooses the key and so
 * the cost of the signature: the event loop may read a proof, and only a worker verifies one.
 * The caller checks the nonce, the key's binding, and that `id` has not been used.
 */
#pragma once

#include "core/crypto/digest.h"
#include "core/crypto/foreign_jwt.h"

/* How long after its "iat" a proof is accepted, and how long before (§11.1). */
#define DPOP_PROOF_SECONDS 120
#define DPOP_PROOF_EARLY_SECONDS 60

/* Twice what the largest key needs. */
#define DPOP_PROOF_BYTES_MAX 8192

struct dpop_expectation {
    const char *method;
    struct strings
        bases; /* any one of these URLs precedes the path; each begins as url_origin() does */
    const char *path;
    const struct digest *token; /* the hash of the access token that it comes with, or NULL */
    int64_t now;
};

struct dpop_proof {
    struct foreign_jwt jwt;
    const char *jkt;  /* the thumbprint of its key */
    struct digest id; /* of that and its "jti", so that no key can use up another's */
    int64_t expires_at;
};

/* Each returns NULL, or what is wrong. `text` must last as long as `proof`. */
const char *dpop_proof_read(struct arena *arena, const char *text,
                            const struct dpop_expectation *expected, struct dpop_proof *proof);
const char *dpop_proof_verify(struct arena *arena, const struct dpop_proof *proof);
