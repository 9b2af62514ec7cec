#include "store/vault/vault.h"

#include "core/base/encoding.h"
#include "core/crypto/cipher.h"
#include "store/sql/sql.h"

#include <errno.h>
#include <string.h>

#define REMEDY                                                                                     \
    "Put the right key there; nothing was deleted. If it is gone for good, run DELETE FROM "       \
    "connections in sqlite3 or psql, and everybody connects again"

struct key_query {
    struct arena *arena;
    const char *key_id;
};

static enum store_result find_key_in_use(struct database *database, void *context)
{
    struct key_query *query = context;
    struct row *row = sql_first(database, "SELECT key_id FROM connection_record LIMIT 1", NULL);
    query->key_id = row ? row_text(row, 0, query->arena) : NULL;
    return STORE_OK;
}

static void close_sealer(void *sealer)
{
    sealer_close(sealer);
}

/* An administrator's own key may be text, whose final newline comes and goes as it is copied. */
static struct sealer *load_sealer(const char *path, bool is_in_use, struct error *error)
{
    struct buffer key = {.limit = 4096};
    struct sealer *sealer = NULL;
    if (!sealer_read_key(path, !is_in_use, &key, error)) {
        if (errno == ENOENT && is_in_use)
            error_set(error, "the vault key %s is missing. " REMEDY, path);
    } else if (key.length < SEALER_KEY_BYTES) {
        error_set(error, "the vault key %s is too short: it has %zu bytes, and needs %d. %s", path,
                  key.length, SEALER_KEY_BYTES,
                  is_in_use ? REMEDY : "Delete it, and postern makes one");
    } else if (!(sealer = sealer_with_key(slice_trim(buffer_slice(&key))))) {
        error_set(error, "OpenSSL offers no HMAC-SHA-256");
    }
    buffer_wipe(&key);
    return sealer;
}

const char *vault_default_key_file(struct arena *arena, const char *data_directory)
{
    return arena_format(arena, "%s/" VAULT_KEY_NAME, data_directory);
}

const struct vault *vault_open(struct store *store, struct arena *arena, const char *key_file,
                               struct error *error)
{
    struct key_query in_use = {.arena = arena};
    if (store_read(store, find_key_in_use, &in_use) != STORE_OK) {
        error_set(error, "cannot read the database");
        return NULL;
    }
    struct sealer *sealer = load_sealer(key_file, in_use.key_id != NULL, error);
    if (!sealer)
        return NULL;
    arena_defer(arena, close_sealer, sealer);
    struct digest id = sealer_mac(sealer, "vault key id", SLICE(""));
    struct vault *vault = arena_new(arena, sizeof *vault);
    *vault = (struct vault){store, sealer, base64url_text(arena, digest_slice(&id))};
    if (!in_use.key_id || text_equal(in_use.key_id, vault->key_id))
        return vault;
    error_set(error, "the vault key %s is not the one that sealed the connections. " REMEDY,
              key_file);
    return NULL;
}

static enum store_result claim_key(struct database *database, void *context)
{
    const struct key_query *query = context;
    int64_t claimed = sql_changes(database,
                                  "INSERT INTO vault_key_record AS v (id, key_id) VALUES (1, ?1)"
                                  " ON CONFLICT (id) DO UPDATE SET key_id = ?1 WHERE v.key_id = ?1",
                                  SQL_VALUES(sql_text(query->key_id)));
    return claimed ? STORE_OK : STORE_CONFLICT;
}

enum store_result vault_claim_key(const struct vault *vault)
{
    return store_write(vault->store, claim_key, &(struct key_query){.key_id = vault->key_id});
}

static enum store_result find_claim(struct database *database, void *context)
{
    (void)context;
    return sql_first(database, "SELECT 1 FROM vault_key_record", NULL) ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result vault_find_claim(struct store *store)
{
    return store_read(store, find_claim, NULL);
}

static const struct digest *key_for(const struct vault *vault, struct arena *arena,
                                    struct strings binding)
{
    struct buffer parts = {0};
    for (size_t i = 0; i < binding.count; i++)
        buffer_append(&parts, (struct slice){binding.items[i], strlen(binding.items[i]) + 1});
    struct digest *key = arena_new(arena, sizeof *key);
    *key = sealer_mac(vault->sealer, "vault value", buffer_slice(&parts));
    buffer_free(&parts);
    return key;
}

struct slice vault_seal(const struct vault *vault, struct arena *arena, struct strings binding,
                        struct slice value)
{
    return cipher_encrypt(arena, key_for(vault, arena, binding), value);
}

struct slice vault_unseal(const struct vault *vault, struct arena *arena, struct strings binding,
                          struct slice sealed)
{
    return cipher_decrypt(arena, key_for(vault, arena, binding), sealed);
}
