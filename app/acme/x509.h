/* The X.509 objects of an order, through OpenSSL. What these functions return is the arena's. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

#include <openssl/evp.h>

/* RFC 8555 §7.4: a request for a certificate for `name`, in base64url. NULL on failure. */
const char *x509_request(struct arena *arena, EVP_PKEY *key, const char *name);

/* RFC 8737 §3: a new key and the self-signed certificate that answers a challenge, as one PEM. */
struct slice x509_challenge(struct arena *arena, const char *name, const char *key_authorization);

struct x509_chain {
    struct slice pem; /* the certificates as they were parsed, and nothing else */
    int64_t not_before;
    int64_t not_after;
};

/* Fails unless `pem` holds only certificates (RFC 8555 §11.4), the first for this key and name. */
bool x509_read_chain(struct arena *arena, struct slice pem, const EVP_PKEY *key, const char *name,
                     struct x509_chain *chain, struct error *error);
