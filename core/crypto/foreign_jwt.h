/*
 * The one way to verify a JWT that someone else signed, such as a client assertion or an ID token.
 *
 * libjwt checks only the signature. Its version 1 accepts HS256 keyed with a public PEM, skips the
 * signature when the key is empty, and ignores every claim. So this module ties the algorithm to
 * the key's type, never passes an empty key, and checks the claims itself.
 */
#pragma once

#include "core/base/text.h"
#include "core/crypto/jws_algorithm.h"

struct foreign_jwt {
    const char *text;
    const json_t *header;
    const json_t *claims; /* untrusted until foreign_jwt_verify() accepts the token */
    const struct jws_algorithm *algorithm; /* NULL if "alg" is not one that we accept */
    struct slice signed_part;
    struct slice signature; /* decoded */
};

/* False unless `text` is a compact JWS of two JSON objects in which no member is repeated. */
bool foreign_jwt_parse(struct arena *arena, const char *text, struct foreign_jwt *jwt);

/* NULL if the claim is missing or is no string. */
const char *foreign_jwt_text(const struct foreign_jwt *jwt, const char *claim);

/* Whether its header's "typ" is this one, in any spelling. */
bool foreign_jwt_has_type(const struct foreign_jwt *jwt, const char *type);

struct foreign_expectation {
    const char *issuer;
    struct strings audiences; /* the token must name one of these, */
    const char *type;         /* a "typ" to accept besides none and "JWT"; or NULL */
    int64_t now;
    int64_t longest_life;        /* how far ahead "exp" may be */
    bool allows_other_audiences; /* beside ours, which could then replay the token here */
};

enum foreign_outcome {
    FOREIGN_REFUSED,       /* the header or claims are wrong, so no key was tried */
    FOREIGN_UNKNOWN_KEY,   /* no key of the set signed it, but a newer set might have one */
    FOREIGN_BAD_SIGNATURE, /* the key that it names did not sign it */
    FOREIGN_VERIFIED,
};

struct foreign_verdict {
    enum foreign_outcome outcome;
    const char *problem; /* NULL if verified */
    int64_t expires_at;  /* if verified */
};

/* `keys` is a JWK Set, or NULL for an empty one. */
struct foreign_verdict foreign_jwt_verify(struct arena *arena, const struct foreign_jwt *jwt,
                                          const json_t *keys,
                                          const struct foreign_expectation *expected);
