/* Opens the keys of a data directory, and notices when they are not those that its store knew. */
#pragma once

#include "core/crypto/keyring.h"
#include "core/crypto/seal.h"
#include "core/policy/policy.h"
#include "store/store.h"

/* Makes the MAC secret only for a store that never had one. NULL on failure. */
struct sealer *keys_open_sealer(struct store *store, const char *directory, const struct log *log,
                                struct error *error);

/* The signing keys: in the store if it is remote, which takes `sealer`, and otherwise files. */
struct keyring *keys_open_keyring(struct store *store, const struct sealer *sealer,
                                  const char *directory, const struct clock *clock,
                                  const struct log *log, struct error *error);

/* Logs each key that is gone although a token that it signed is still valid. */
void keys_report_missing(struct store *store, struct keyring *keyring, const struct log *log);

/*
 * Makes the first replica's vault key, and refuses a replica that would serve with another than
 * those that run. A lost key stops only its services, as with SQLite, for which this does nothing.
 */
bool keys_check_replica_vault(struct store *store, const struct policy *policy,
                              struct error *error);

/*
 * If a service has connections: makes the vault's key on first use, and logs a key that is lost or
 * wrong. That stops only those services.
 */
void keys_prepare_vault(struct store *store, const char *directory, const struct policy *policy,
                        const struct log *log);
