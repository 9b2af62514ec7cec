/* The JWS algorithms (RFC 7518 §3.1) that postern accepts in a JWT from another party. */
#pragma once

#include <stddef.h>

struct jws_algorithm {
    const char *name;     /* "alg" */
    const char *key_type; /* "kty" of the keys that may verify it */
    const char *curve;    /* their "crv", or NULL for RSA */
    const char *digest;   /* as OpenSSL names it */
};

/* NULL past the last one. */
const struct jws_algorithm *jws_algorithm_at(size_t index);

/* NULL if `name` is NULL or is not accepted. */
const struct jws_algorithm *jws_algorithm_named(const char *name);
