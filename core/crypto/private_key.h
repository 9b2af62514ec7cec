/* postern's own private keys, as PKCS #8 in PEM. What these functions return is the arena's. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

#include <openssl/evp.h>

/* A new P-256 key. Absent on failure. */
struct slice private_key_generate(struct arena *arena, struct error *error);

/* The first private key in `pem`. NULL if there is none, or if it needs a passphrase. */
EVP_PKEY *private_key_parse(struct arena *arena, struct slice pem);
