#include "store/backup/backup.h"

#include "core/base/file.h"
#include "core/base/folder.h"
#include "store/backup/draft.h"
#include "store/backup/transfer.h"
#include "store/backup/work.h"
#include "store/mac_fingerprint.h"
#include "store/postgres/postgres.h"
#include "store/vault/vault.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define KEY_BYTES_MAX 65536 /* a certificate's key comes with its chain */

static int is_interrupted(void *draft)
{
    return draft_is_interrupted(draft);
}

/* Unlike a copy of the pages, VACUUM INTO leaves out deleted data. */
static bool copy_database(struct work *work, struct draft *draft)
{
    struct database *source = work_open_database(work, work_path(work, "postern.db"));
    if (!source)
        return false;
    sql_stop_when(source, is_interrupted, draft);
    sql_run(source, "VACUUM INTO ?1", SQL_VALUES(sql_text(draft->path)));
    return work_close_database(work, source, "copy the database");
}

static bool check_mac_key(struct work *work, struct database *postgres)
{
    struct sealer *sealer = sealer_reopen(work->directory, work->error);
    if (!sealer)
        return false;
    struct digest fingerprint = mac_fingerprint_of(sealer);
    sealer_close(sealer);
    return !sql_first(postgres, "SELECT 1 FROM continuity_record WHERE mac_fingerprint != ?1",
                      SQL_VALUES(sql_digest(&fingerprint))) ||
           error_set(work->error, "the keys in %s are not this database's; is --data right?",
                     work->directory);
}

/* Signing keys that the backup's mac.key cannot open would make it impossible to restore. */
static bool match_keys(struct work *work, const struct backup_source *source,
                       struct database *postgres, struct database *copy)
{
    if (!check_mac_key(work, postgres)) {
        if (!source->takes_any_keys)
            return false;
        sql_run(copy, "DELETE FROM sealed_key_record", NULL);
    }
    const struct database *failed = postgres->failure ? postgres : copy;
    return !failed->failure ||
           error_set(work->error, "cannot copy the database: %s", failed->reason.message);
}

static bool copy_postgres(struct work *work, const struct backup_source *source,
                          struct draft *draft)
{
    struct database *postgres =
        postgres_open(source->database, DATABASE_READER, NULL, work->log, work->error);
    struct database *copy = postgres ? work_open_database(work, draft->path) : NULL;
    if (copy)
        sql_stop_when(postgres, is_interrupted, draft);
    bool done = copy && transfer_from_postgres(postgres, copy, work->error) &&
                match_keys(work, source, postgres, copy);
    database_close(copy);
    database_close(postgres);
    return done;
}

/* Keys are missing before the first `serve`, and a rotation may remove one at any moment. */
static bool add_key(struct work *work, struct database *copy, const char *name)
{
    struct buffer key = {.limit = KEY_BYTES_MAX};
    bool found = file_read(work_path(work, name), &key, work->error);
    bool done = found || errno == ENOENT;
    if (found)
        sql_run(copy, "INSERT INTO backup_file VALUES (?1, ?2)",
                SQL_VALUES(sql_text(name), {SQL_TYPE_BLOB, buffer_slice(&key), 0}));
    buffer_wipe(&key);
    return done;
}

static bool add_folder(struct work *work, struct database *copy, const char *folder)
{
    DIR *keys = opendir(work_path(work, folder));
    if (!keys)
        return errno == ENOENT ||
               error_set(work->error, "cannot read %s/%s: %m", work->directory, folder);
    bool done = true;
    for (const struct dirent *entry; done && (entry = readdir(keys));) {
        const char *name = arena_format(&work->arena, "%s/%s", folder, entry->d_name);
        done = !work_is_key_name(name) || add_key(work, copy, name);
    }
    closedir(keys);
    return done;
}

/* The keys are copied after the database, so that no token in the copy is newer than the keys. */
static bool add_keys(struct work *work, const char *draft)
{
    struct database *copy = work_open_database(work, draft);
    if (!copy)
        return false;
    sql_run(copy, "PRAGMA journal_mode = OFF", NULL);
    sql_run(copy, "CREATE TABLE backup_file (name TEXT PRIMARY KEY, contents BLOB NOT NULL)", NULL);
    bool added = add_key(work, copy, "mac.key") && add_key(work, copy, VAULT_KEY_NAME) &&
                 add_folder(work, copy, "keys") && add_folder(work, copy, "acme");
    return work_close_database(work, copy, "store the keys") && added;
}

static bool add_trailer(struct work *work, const char *draft, int descriptor)
{
    struct slice bytes = work_map_file(work, draft);
    if (!bytes.data)
        return false;
    char trailer[BACKUP_TRAILER_BYTES] = BACKUP_MARK;
    struct digest digest = digest_of(bytes);
    memcpy(trailer + strlen(BACKUP_MARK), digest.bytes, sizeof digest.bytes);
    errno = ENOSPC; /* the cause of a short write */
    return (pwrite(descriptor, trailer, sizeof trailer, (off_t)bytes.length) == sizeof trailer &&
            fsync(descriptor) == 0) ||
           error_set(work->error, "cannot write the backup: %m");
}

static bool fill_draft(struct work *work, const struct backup_source *source, struct draft *draft)
{
    return (source->database ? copy_postgres(work, source, draft) : copy_database(work, draft)) &&
           add_keys(work, draft->path) && add_trailer(work, draft->path, draft->descriptor);
}

bool store_back_up(const struct backup_source *source, const char *file, struct error *error)
{
    if (access(file, F_OK) == 0)
        return error_set(error, "%s exists already, and a backup replaces nothing", file);
    struct work work = {.directory = source->directory, .log = source->log, .error = error};
    const char *folder = dirname(arena_string(&work.arena, file));
    struct draft draft;
    bool done = (draft_create(&draft, &work.arena, folder) ||
                 error_set(error, "cannot create %s: %m", file)) &&
                fill_draft(&work, source, &draft) && folder_publish(draft.path, file, error);
    draft_remove(&draft, &work.arena);
    arena_free(&work.arena);
    return done;
}

/* The draft goes before the first byte does, so a reader that stalls or leaves strands no file. */
bool store_back_up_to(const struct backup_source *source, int descriptor, struct error *error)
{
    const char *directory = source->directory;
    struct work work = {.directory = directory, .log = source->log, .error = error};
    struct slice bytes = SLICE_ABSENT;
    struct draft draft;
    if (!draft_create(&draft, &work.arena, directory))
        error_set(error, "cannot prepare the backup in %s: %m", directory);
    else if (fill_draft(&work, source, &draft))
        bytes = work_map_file(&work, draft.path);
    draft_remove(&draft, &work.arena);
    bool done = bytes.data && (file_write_all(descriptor, bytes) ||
                               error_set(error, "cannot write the backup: %m"));
    arena_free(&work.arena);
    return done;
}
