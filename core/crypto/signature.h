/* JWS signatures (RFC 7518 §3, RFC 8037) by OpenSSL, for the tokens that libjwt cannot handle. */
#pragma once

#include "core/base/buffer.h"
#include "core/crypto/jws_algorithm.h"

#include <openssl/evp.h>

/*
 * A signing context for a P-256 key, which threads may share. NULL on failure. Free it with
 * EVP_PKEY_CTX_free().
 */
EVP_PKEY_CTX *signature_prepare(EVP_PKEY *key);

/* Appends a dot and, in base64url, the ES256 signature of what `token` held. */
bool signature_append(const EVP_PKEY_CTX *signer, struct buffer *token);

/* `key` must be of the algorithm's type. `signature` is decoded. */
bool signature_verify(const struct jws_algorithm *algorithm, EVP_PKEY *key, struct slice input,
                      struct slice signature);

/* signature_verify() where an ECDSA signature is in DER, as in WebAuthn. */
bool signature_verify_der(const struct jws_algorithm *algorithm, EVP_PKEY *key, struct slice input,
                          struct slice signature);
