#include "app/server/storage.h"

#include "core/base/file.h"
#include "store/mac_fingerprint.h"
#include "store/vault/vault.h"

#include <unistd.h>

#define REMEDY "Copy the key files from the data directory of the first replica"

static bool has_file(const char *directory, const char *name)
{
    struct arena arena = {0};
    bool exists = access(arena_format(&arena, "%s/%s", directory, name), F_OK) == 0;
    arena_free(&arena);
    return exists;
}

/*
 * A directory goes with one kind of database. A command that lacks --database would otherwise start
 * a second site, or use a postern.db from before a move, in which revoked tokens still work.
 */
static bool check_kind(const char *directory, const char *database, struct error *error)
{
    if (has_file(directory, "postern.db"))
        return !database ||
               error_set(error,
                         "%s holds the postern.db of a site on SQLite, so it does not go with "
                         "--database. To move that site, use backup and restore. If it has moved "
                         "already, remove postern.db* and keys/",
                         directory);
    return database || has_file(directory, "keys") || !has_file(directory, "mac.key") ||
           error_set(error, "%s holds the keys of a site on PostgreSQL; give --database",
                     directory);
}

/* It is made before any service needs it, or each replica would later make one of its own. */
bool storage_make_vault_key(const char *directory, struct error *error)
{
    struct arena arena = {0};
    struct buffer key = {.limit = 4096};
    bool exists = sealer_read_key(vault_default_key_file(&arena, directory), true, &key, error);
    buffer_wipe(&key);
    arena_free(&arena);
    return exists;
}

/* Of two directories that come to an empty database together, one is recorded and one refused. */
static bool check_keys(struct store *store, const char *directory, bool makes_vault_key,
                       struct error *error)
{
    struct digest recorded;
    enum store_result result = store_find_mac_fingerprint(store, &recorded);
    if (store_is_unavailable(result))
        return error_set(error, "cannot read the database");
    bool is_first = result == STORE_NOT_FOUND;
    if (!is_first && !has_file(directory, "mac.key"))
        return error_set(error, "%s has no mac.key, and the database has its keys already. " REMEDY,
                         directory);
    if (is_first && !(file_make_private_directory(directory, error) &&
                      (!makes_vault_key || storage_make_vault_key(directory, error))))
        return false;
    struct sealer *sealer = sealer_open(directory, error);
    if (!sealer)
        return false;
    struct digest fingerprint = mac_fingerprint_of(sealer);
    sealer_close(sealer);
    if (is_first)
        result = store_claim_mac_fingerprint(store, fingerprint);
    else if (!digest_equal(&fingerprint, &recorded))
        result = STORE_CONFLICT;
    if (result == STORE_CONFLICT)
        return error_set(error, "%s/mac.key is not the key of this database. " REMEDY, directory);
    return result == STORE_OK || error_set(error, "cannot write to the database");
}

struct store *storage_open(const char *directory, const char *database, bool makes_vault_key,
                           const struct clock *clock, const struct log *log, struct error *error)
{
    if (!check_kind(directory, database, error))
        return NULL;
    if (!database)
        return store_open(directory, clock, log, error);
    struct store *store = store_connect(database, clock, log, error);
    if (store && check_keys(store, directory, makes_vault_key, error))
        return store;
    store_close(store);
    return NULL;
}

bool storage_exists(const char *directory, const char *database, struct error *error)
{
    struct arena arena = {0};
    bool exists =
        check_kind(directory, database, error) &&
        (database || access(arena_format(&arena, "%s/postern.db", directory), R_OK) == 0 ||
         error_set(error, "cannot read the database in %s: %m; is --data right?", directory));
    arena_free(&arena);
    return exists;
}
