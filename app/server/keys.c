#include "app/server/keys.h"

#include "store/mac_fingerprint.h"
#include "store/oauth/sealed_keys.h"
#include "store/oauth/signing_keys.h"
#include "store/vault/vault.h"

#include <errno.h>
#include <unistd.h>

struct sealer *keys_open_sealer(struct store *store, const char *directory, const struct log *log,
                                struct error *error)
{
    if (store_is_remote(store))
        return sealer_reopen(directory, error); /* storage_open() has checked it */
    struct digest recorded;
    enum store_result found = store_find_mac_fingerprint(store, &recorded);
    if (store_is_unavailable(found)) {
        error_set(error, "cannot read the database");
        return NULL;
    }
    struct sealer *sealer =
        found == STORE_OK ? sealer_reopen(directory, error) : sealer_open(directory, error);
    if (!sealer)
        return NULL;
    struct digest fingerprint = mac_fingerprint_of(sealer);
    if (found == STORE_OK && digest_equal(&fingerprint, &recorded))
        return sealer;
    if (found == STORE_OK)
        log_warning(log,
                    "%s/mac.key has changed: browser and MCP sessions have ended, while "
                    "tokens stay valid. Authenticator apps must be set up again",
                    directory);
    if (store_record_mac_fingerprint(store, fingerprint) == STORE_OK)
        return sealer;
    error_set(error, "cannot write to the database");
    sealer_close(sealer);
    return NULL;
}

struct keyring *keys_open_keyring(struct store *store, const struct sealer *sealer,
                                  const char *directory, const struct clock *clock,
                                  const struct log *log, struct error *error)
{
    return store_is_remote(store)
               ? keyring_from(store_key_storage(store, sealer), clock, log, error)
               : keyring_open(directory, clock, log, error);
}

static bool is_among(struct public_keys keys, const char *id)
{
    for (size_t i = 0; i < keys.count; i++)
        if (text_equal(keys.items[i].id, id))
            return true;
    return false;
}

void keys_report_missing(struct store *store, struct keyring *keyring, const struct log *log)
{
    struct arena arena = {0};
    struct strings needed = {0};
    store_keys_in_use(store, &arena, &needed);
    struct public_keys present = keyring_public_keys(keyring, &arena);
    for (size_t i = 0; i < needed.count; i++)
        if (!is_among(present, needed.items[i]))
            log_warning(log,
                        "the signing key %s is missing: its tokens still work here, but not "
                        "at a server that checks them by /jwks.json",
                        needed.items[i]);
    arena_free(&arena);
}

static bool claim_vault_key(const struct vault *vault, const char *file, struct error *error)
{
    enum store_result result = vault_claim_key(vault);
    if (result == STORE_CONFLICT)
        return error_set(error,
                         "%s is not the vault key of this database. Copy it from a replica that "
                         "runs. If none does, run DELETE FROM vault_key_record in psql",
                         file);
    return result == STORE_OK || error_set(error, "cannot write to the database");
}

bool keys_check_replica_vault(struct store *store, const struct policy *policy, struct error *error)
{
    if (!store_is_remote(store))
        return true;
    struct arena arena = {0};
    const char *file = policy->vault_key_file;
    bool was_missing = access(file, F_OK) != 0 && errno == ENOENT;
    const struct vault *vault = vault_open(store, &arena, file, error);
    bool may_serve = vault ? claim_vault_key(vault, file, error)
                           : was_missing || vault_find_claim(store) == STORE_NOT_FOUND;
    if (was_missing && !may_serve)
        unlink(file); /* vault_open() has just made it */
    arena_free(&arena);
    return may_serve;
}

void keys_prepare_vault(struct store *store, const char *directory, const struct policy *policy,
                        const struct log *log)
{
    struct arena arena = {0};
    struct error error;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        if (service->backend.connection.destination &&
            !vault_open(store, &arena, policy->vault_key_file, &error))
            log_warning(log, "service \"%s\" is stopped: %s", service->name, error.message);
    }
    const char *usual = vault_default_key_file(&arena, directory);
    if (policy->has_own_vault_key_file && access(usual, F_OK) == 0)
        log_warning(log,
                    "%s is still there, and so goes into backups; move it to the \"vaultKeyFile\", "
                    "or delete it if it is a copy",
                    usual);
    arena_free(&arena);
}
