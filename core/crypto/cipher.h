/* AES-256-GCM, from OpenSSL, with a random nonce. A failing library aborts the process. */
#pragma once

#include "core/base/arena.h"
#include "core/crypto/digest.h"

/* The nonce, the tag and the ciphertext. */
struct slice cipher_encrypt(struct arena *arena, const struct digest *key, struct slice plaintext);

/* NUL-terminated, or absent if `encrypted` is not what cipher_encrypt() made with this key. */
struct slice cipher_decrypt(struct arena *arena, const struct digest *key, struct slice encrypted);
