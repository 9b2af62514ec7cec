/* A client's DPoP key (RFC 9449), for requests to a local_server. */
#pragma once

#include "core/base/arena.h"

#include <openssl/evp.h>
#include <stdint.h>

struct proof_key {
    EVP_PKEY_CTX *signer;
    const json_t *jwk;
    const char *jkt;
};

/* It lasts as long as `arena`. */
struct proof_key proof_key_new(struct arena *arena);

/* "DPoP: PROOF\r\n" for a POST to `path`, with the hash of `token` unless that is NULL. */
const char *proof_key_header(const struct proof_key *key, struct arena *arena, const char *path,
                             const char *token, int64_t now);
