/* How long each signing key has to stay published. The keys are files, or in sealed_keys.h. */
#pragma once

#include "core/base/text.h"
#include "store/store.h"

/* When the last token that the key signed expires; 0 if it signed none or was dropped. */
enum store_result store_key_needed_until(struct store *store, const char *key_id, int64_t *until);

/* The ids of the keys that signed a token which is still valid. */
enum store_result store_keys_in_use(struct store *store, struct arena *arena, struct strings *ids);

/* Records that the key no longer signs, and stays published at least until `until`. */
enum store_result store_retire_key(struct store *store, const char *key_id, int64_t until);

/* Revokes every token that the key signed, and refuses those that are still on their way. */
enum store_result store_drop_key(struct store *store, const char *key_id);

/* A step of recording a token that expires at `until`. False if the key was dropped. */
struct database;
bool sql_claim_key(struct database *database, const char *key_id, int64_t until);
