/* The JWS algorithms (RFC 7518 §3.1) that postern accepts in a JWT from another party. */
#pragma once

#include <jansson.h>

enum jws_scheme {
    JWS_PKCS1, /* RFC 7518 §3.3 */
    JWS_ECDSA, /* §3.4 */
    JWS_PSS,   /* §3.5 */
    JWS_EDDSA, /* RFC 8037 §3.1 */
};

struct jws_algorithm {
    const char *name;     /* "alg" */
    const char *key_type; /* "kty" of the keys that may verify it */
    const char *curve;    /* their "crv", or NULL for RSA */
    const char *digest;   /* as OpenSSL names it; NULL for EdDSA, which has its own */
    enum jws_scheme scheme;
    int number_bytes; /* of a coordinate, and of each half of a signature; 0 for RSA */
};

/* NULL past the last one. */
const struct jws_algorithm *jws_algorithm_at(size_t index);

/* NULL if `name` is NULL or is not accepted. */
const struct jws_algorithm *jws_algorithm_named(const char *name);

/* Their names, as a new array. */
json_t *jws_algorithm_names(void);
