/* Which MAC secret the database was last used with. The secret itself is never in the store. */
#pragma once

#include "core/crypto/seal.h"
#include "store/store.h"

struct digest mac_fingerprint_of(const struct sealer *sealer);

/* STORE_NOT_FOUND before the first store_record_mac_fingerprint(). */
enum store_result store_find_mac_fingerprint(struct store *store, struct digest *fingerprint);

/* Replacing a different fingerprint is audited. */
enum store_result store_record_mac_fingerprint(struct store *store, struct digest fingerprint);

/* The same, but a different fingerprint stays, and the result is STORE_CONFLICT. */
enum store_result store_claim_mac_fingerprint(struct store *store, struct digest fingerprint);
