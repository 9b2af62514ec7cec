/*
 * The key that seals what users store for their connections. Its file is read for each piece of
 * work, so every process sees the same key, and one that is put back holds at once.
 *
 * Each stored value records which key sealed it. While there is one, no other key is accepted and
 * no new key is made, so a lost or wrong key is reported and nothing is overwritten.
 */
#pragma once

#include "core/base/text.h"
#include "core/crypto/seal.h"
#include "store/store.h"

#define VAULT_KEY_NAME "vault.key"
#define VAULT_PROBLEM_FOR_USERS                                                                    \
    "postern's vault key is lost or wrong, so it cannot use stored credentials; nothing was "      \
    "deleted. An administrator finds the remedy in its log"

struct vault {
    struct store *store;
    const struct sealer *sealer;
    const char *key_id;
};

/* Where the key is, unless vaultKeyFile says otherwise. */
const char *vault_default_key_file(struct arena *arena, const char *data_directory);

/*
 * Lives as long as `arena`. NULL, with the cause and the remedy, if the key is lost or wrong. The
 * message names the file, so it is for administrators.
 */
const struct vault *vault_open(struct store *store, struct arena *arena, const char *key_file,
                               struct error *error);

/*
 * PostgreSQL only. Makes this the key of every replica until the last one stops, or gives
 * STORE_CONFLICT if another is.
 */
enum store_result vault_claim_key(const struct vault *vault);
enum store_result vault_find_claim(struct store *store);

/* AES-256-GCM, under a key that is derived from the vault's and from every part of `binding`. */
struct slice vault_seal(const struct vault *vault, struct arena *arena, struct strings binding,
                        struct slice value);

/* NUL-terminated, or absent unless vault_seal() made `sealed` with this key and binding. */
struct slice vault_unseal(const struct vault *vault, struct arena *arena, struct strings binding,
                          struct slice sealed);
