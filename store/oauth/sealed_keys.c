#include "store/oauth/sealed_keys.h"

#include "core/base/memory.h"
#include "core/crypto/cipher.h"
#include "store/sql/sql.h"

#include <inttypes.h>
#include <stdlib.h>

struct sealed_keys {
    struct key_storage source;
    struct store *store;
    const struct sealer *sealer;
};

static const struct sealed_keys *keys_of(struct key_storage *source)
{
    return CONTAINER_OF(source, struct sealed_keys, source);
}

/* The time is part of the key, so whoever can write rows cannot make an old key the newest. */
static const struct digest *cipher_key(struct key_storage *source, struct arena *arena,
                                       int64_t created_at)
{
    struct digest *key = arena_new(arena, sizeof *key);
    *key = sealer_mac(keys_of(source)->sealer, "signing key",
                      slice_of(arena_format(arena, "%" PRId64, created_at)));
    return key;
}

/* A new key raises the first term, and the removal of an older one lowers the second. */
static enum store_result select_stamp(struct database *database, void *stamp)
{
    *(int64_t *)stamp = sql_scalar(
        database, "SELECT max(created_at) * 65536 + count(*) FROM sealed_key_record", NULL);
    return STORE_OK;
}

static bool read_stamp(struct key_storage *source, int64_t *stamp, struct error *error)
{
    return store_read(keys_of(source)->store, select_stamp, stamp) == STORE_OK ||
           error_set(error, "cannot read the signing keys from the database");
}

struct listing {
    struct key_storage *source;
    struct arena *arena;
    struct stored_key **first;
};

static enum store_result select_keys(struct database *database, void *context)
{
    const struct listing *listing = context;
    struct arena *arena = listing->arena;
    for (struct row *row =
             sql_first(database, "SELECT created_at, sealed FROM sealed_key_record", NULL);
         row; row = sql_next(row)) {
        struct stored_key *key = arena_new(arena, sizeof *key);
        key->created_at = row_integer(row, 0);
        key->pem = cipher_decrypt(arena, cipher_key(listing->source, arena, key->created_at),
                                  row_slice(row, 1, arena));
        if (!key->pem.data)
            return STORE_CONFLICT;
        key->name = arena_format(arena, "the key %" PRId64 " in the database", key->created_at);
        key->next = *listing->first;
        *listing->first = key;
    }
    return STORE_OK;
}

static bool list_keys(struct key_storage *source, struct arena *arena, struct stored_key **first,
                      struct error *error)
{
    *first = NULL;
    enum store_result result =
        store_read(keys_of(source)->store, select_keys, &(struct listing){source, arena, first});
    if (result == STORE_CONFLICT)
        return error_set(error, "a signing key in the database was not sealed with this mac.key");
    return result == STORE_OK || error_set(error, "cannot read the signing keys from the database");
}

struct change {
    int64_t created_at;
    struct sql_value sealed;
};

static enum store_result insert_key(struct database *database, void *context)
{
    const struct change *change = context;
    sql_run(database,
            "INSERT INTO sealed_key_record (created_at, sealed) VALUES (?1, ?2)"
            " ON CONFLICT DO NOTHING",
            SQL_VALUES(sql_integer(change->created_at), change->sealed));
    return STORE_OK;
}

static bool add_key(struct key_storage *source, int64_t created_at, struct slice pem,
                    struct error *error)
{
    struct arena arena = {0};
    struct change change = {created_at, {.type = SQL_TYPE_BLOB}};
    change.sealed.bytes = cipher_encrypt(&arena, cipher_key(source, &arena, created_at), pem);
    enum store_result result = store_write(keys_of(source)->store, insert_key, &change);
    arena_free(&arena);
    return result == STORE_OK || error_set(error, "cannot store the signing key in the database");
}

static enum store_result delete_key(struct database *database, void *created_at)
{
    sql_run(database, "DELETE FROM sealed_key_record WHERE created_at = ?1",
            SQL_VALUES(sql_integer(*(const int64_t *)created_at)));
    return STORE_OK;
}

static bool remove_key(struct key_storage *source, int64_t created_at, struct error *error)
{
    return store_write(keys_of(source)->store, delete_key, &created_at) == STORE_OK ||
           error_set(error, "cannot remove the signing key from the database");
}

static void close_source(struct key_storage *source)
{
    free(CONTAINER_OF(source, struct sealed_keys, source));
}

struct key_storage *store_key_storage(struct store *store, const struct sealer *sealer)
{
    struct sealed_keys *keys = memory_new(sizeof *keys);
    keys->source =
        (struct key_storage){true, read_stamp, list_keys, add_key, remove_key, close_source};
    keys->store = store;
    keys->sealer = sealer;
    return &keys->source;
}
