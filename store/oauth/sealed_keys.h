/* The signing keys of a site on PostgreSQL: rows, encrypted under a key from mac.key. */
#pragma once

#include "core/crypto/key_storage.h"
#include "core/crypto/seal.h"
#include "store/store.h"

/* The store and the sealer outlive the source, which ends by its own close(). */
struct key_storage *store_key_storage(struct store *store, const struct sealer *sealer);
