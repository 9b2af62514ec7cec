#include "app/server/move.h"

#include "app/server/keys.h"
#include "app/server/storage.h"
#include "core/base/folder.h"
#include "core/base/memory.h"
#include "store/backup/restore.h"
#include "store/oauth/sealed_keys.h"

#include <unistd.h>

static bool move_keys(struct key_storage *from, struct key_storage *to, struct error *error)
{
    struct arena arena = {0};
    struct stored_key *key = NULL;
    bool done = from->list(from, &arena, &key, error);
    for (; done && key; key = key->next)
        done = to->add(to, key->created_at, key->pem, error) &&
               from->remove(from, key->created_at, error);
    arena_free(&arena);
    return done;
}

/* Closes the sealer, which may be NULL after a failure. */
static bool convert_keys(struct store *store, struct sealer *sealer, const char *stage,
                         bool to_files, struct error *error)
{
    struct key_storage *files = sealer ? key_folder_open(stage, error) : NULL;
    bool done = files != NULL;
    if (done) {
        struct key_storage *rows = store_key_storage(store, sealer);
        done = to_files ? move_keys(rows, files, error) : move_keys(files, rows, error);
        rows->close(rows);
        files->close(files);
    }
    sealer_close(sealer);
    return done;
}

bool move_keys_to_files(struct store *store, const char *stage, struct error *error)
{
    return convert_keys(store, sealer_open(stage, error), stage, true, error);
}

/* keys_open_sealer() records the key's fingerprint, by which replicas are checked. */
static bool seal_keys(const struct restoration *restoration, const char *stage, struct error *error)
{
    struct store *store = store_open(stage, restoration->clock, restoration->log, error);
    bool done =
        store && convert_keys(store, keys_open_sealer(store, stage, restoration->log, error), stage,
                              false, error);
    store_close(store);
    return done;
}

bool move_to_postgres(struct restoration *restoration, struct arena *arena, const char *stage,
                      const char *aside, struct error *error)
{
    static const char *const sqlite_files[] = {"postern.db", "postern.db-shm", "postern.db-wal"};
    /* The directory may be a new one, in place of one that was lost with its keys. */
    const struct backup_source target = {.directory = restoration->directory,
                                         .database = restoration->database,
                                         .takes_any_keys = true,
                                         .log = restoration->log};
    const char *old_file = arena_format(arena, "%s/postern.backup", aside);
    if (!seal_keys(restoration, stage, error) ||
        !(restoration->has_own_vault_key || storage_make_vault_key(stage, error)) ||
        !store_fill_postgres(&target, stage, old_file, &restoration->may_have_changed, error)) {
        if (!restoration->may_have_changed)
            unlink(old_file);
        return false;
    }
    folder_remove(arena_format(arena, "%s/keys", stage));
    for (size_t i = 0; i < COUNT_OF(sqlite_files); i++)
        unlink(arena_format(arena, "%s/%s", stage, sqlite_files[i]));
    return true;
}
