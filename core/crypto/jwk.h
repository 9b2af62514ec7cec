/* JSON Web Keys (RFC 7517) for the algorithms in jws_algorithm.h. */
#pragma once

#include "core/base/arena.h"
#include "core/crypto/jws_algorithm.h"

#include <openssl/evp.h>

/* Whether the key's type and curve fit the algorithm, and its alg, use and key_ops permit it. */
bool jwk_allows(const json_t *jwk, const struct jws_algorithm *algorithm);

/* The public key, owned by `arena`. NULL if it allows no algorithm, or is malformed or weak. */
EVP_PKEY *jwk_import(struct arena *arena, const json_t *jwk);

/* RFC 7638, with SHA-256, in base64url. NULL if the key lacks a member that its type requires. */
const char *jwk_thumbprint(struct arena *arena, const json_t *jwk);

/* Whether it has any member of a private or symmetric key (RFC 7518 §6). */
bool jwk_is_private(const json_t *jwk);

/* Whether an RSA key is strong enough, and cheap enough to verify with. */
bool jwk_rsa_is_acceptable(const BIGNUM *modulus, const BIGNUM *exponent);

/* The public half of a P-256 key, whose "kid" is its RFC 7638 thumbprint. NULL for another key. */
json_t *jwk_export(struct arena *arena, const EVP_PKEY *key);

/* A token with no "kid" is tried against every key, and anyone can register a client. */
#define JWK_CLIENT_KEYS_MAX 16

/*
 * Cuts a JWK Set down to the first `keys_max` keys that jwk_import() takes. Returns NULL, or what
 * is wrong: it is no set, it holds a private key, or no key is left.
 */
const char *jwk_set_accept(struct arena *arena, const json_t *given, size_t keys_max,
                           json_t **accepted);
