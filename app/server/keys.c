#include "app/server/keys.h"

#include "store/mac_fingerprint.h"
#include "store/oauth/signing_keys.h"

struct sealer *keys_open_sealer(struct store *store, const char *directory, const struct log *log,
                                struct error *error)
{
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
    struct digest fingerprint = sealer_mac(sealer, "fingerprint", SLICE(""));
    if (found == STORE_OK && digest_equal(&fingerprint, &recorded))
        return sealer;
    if (found == STORE_OK)
        log_warning(log,
                    "%s/mac.key has changed: browser and MCP sessions have ended, while "
                    "tokens stay valid",
                    directory);
    if (store_record_mac_fingerprint(store, fingerprint) == STORE_OK)
        return sealer;
    error_set(error, "cannot write to the database");
    sealer_close(sealer);
    return NULL;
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
