#include "store/backup.h"

#include "core/base/file.h"
#include "core/base/folder.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/crypto/seal.h"
#include "store/audit/audit.h"
#include "store/draft.h"
#include "store/postgres/postgres.h"
#include "store/sqlite/driver.h"
#include "store/transfer.h"
#include "store/vault/vault.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK "postern backup 1"
#define TRAILER_BYTES (sizeof MARK - 1 + sizeof(struct digest))
#define KEY_BYTES_MAX 65536 /* a certificate's key comes with its chain */

struct work {
    struct arena arena;
    const char *directory;
    const struct log *log;
    struct error *error;
};

static const char *path_of(struct work *work, const char *name)
{
    return arena_format(&work->arena, "%s/%s", work->directory, name);
}

static bool is_acme_name(const char *name)
{
    if (!slice_starts_with(slice_of(name), "acme/"))
        return false;
    const char *file = name + strlen("acme/");
    return text_equal(file, "account.key") ||
           (slice_ends_with(slice_of(file), ".pem") &&
            !file[strspn(file, "abcdefghijklmnopqrstuvwxyz0123456789-.")]);
}

/* A name in a backup becomes a path, so only the exact names of key files are accepted. */
static bool is_key_name(const char *name)
{
    struct slice stem = slice_after(slice_of(name), strlen("keys/"));
    int64_t number = 0;
    return text_equal(name, "mac.key") || text_equal(name, VAULT_KEY_NAME) || is_acme_name(name) ||
           (slice_starts_with(slice_of(name), "keys/") && slice_ends_with(stem, ".pem") &&
            slice_to_integer(slice_first(stem, stem.length - strlen(".pem")), &number));
}

static void unmap(void *mapping)
{
    const struct slice *bytes = mapping;
    munmap((void *)bytes->data, bytes->length);
}

/* A database may be larger than memory. Absent on failure. */
static struct slice map_file(struct work *work, const char *path)
{
    struct slice *bytes = arena_new(&work->arena, sizeof *bytes);
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
        const char *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
        *bytes = data == MAP_FAILED ? SLICE_ABSENT : (struct slice){data, size};
    }
    if (!bytes->data)
        error_set(work->error, "cannot read %s: %m", path);
    if (bytes->length)
        arena_defer(&work->arena, unmap, bytes);
    if (descriptor >= 0)
        close(descriptor);
    return *bytes;
}

static struct database *open_database(struct work *work, const char *path)
{
    return sqlite_open(path, DATABASE_WRITER, NULL, work->log, work->error);
}

/* Closes the database, and returns whether every statement succeeded. */
static bool close_database(struct work *work, struct database *database, const char *action)
{
    bool done = !database->failure ||
                error_set(work->error, "cannot %s: %s", action, database->reason.message);
    database_close(database);
    return done;
}

bool store_exists(const char *directory, struct error *error)
{
    struct work work = {.directory = directory};
    bool exists =
        access(path_of(&work, "postern.db"), R_OK) == 0 ||
        error_set(error, "cannot read the database in %s: %m; is --data right?", directory);
    arena_free(&work.arena);
    return exists;
}

static int is_interrupted(void *draft)
{
    return draft_is_interrupted(draft);
}

/* Unlike a copy of the pages, VACUUM INTO leaves out deleted data. */
static bool copy_database(struct work *work, struct draft *draft)
{
    struct database *source = open_database(work, path_of(work, "postern.db"));
    if (!source)
        return false;
    sql_stop_when(source, is_interrupted, draft);
    sql_run(source, "VACUUM INTO ?1", SQL_VALUES(sql_text(draft->path)));
    return close_database(work, source, "copy the database");
}

static bool check_mac_key(struct work *work, struct database *postgres)
{
    struct sealer *sealer = sealer_reopen(work->directory, work->error);
    if (!sealer)
        return false;
    struct digest fingerprint = sealer_mac(sealer, "fingerprint", SLICE(""));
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
    struct database *copy = postgres ? open_database(work, draft->path) : NULL;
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
    bool found = file_read(path_of(work, name), &key, work->error);
    bool done = found || errno == ENOENT;
    if (found)
        sql_run(copy, "INSERT INTO backup_file VALUES (?1, ?2)",
                SQL_VALUES(sql_text(name), {SQL_TYPE_BLOB, buffer_slice(&key), 0}));
    buffer_wipe(&key);
    return done;
}

static bool add_folder(struct work *work, struct database *copy, const char *folder)
{
    DIR *keys = opendir(path_of(work, folder));
    if (!keys)
        return errno == ENOENT ||
               error_set(work->error, "cannot read %s/%s: %m", work->directory, folder);
    bool done = true;
    for (const struct dirent *entry; done && (entry = readdir(keys));) {
        const char *name = arena_format(&work->arena, "%s/%s", folder, entry->d_name);
        done = !is_key_name(name) || add_key(work, copy, name);
    }
    closedir(keys);
    return done;
}

/* The keys are copied after the database, so that no token in the copy is newer than the keys. */
static bool add_keys(struct work *work, const char *draft)
{
    struct database *copy = open_database(work, draft);
    if (!copy)
        return false;
    sql_run(copy, "PRAGMA journal_mode = OFF", NULL);
    sql_run(copy, "CREATE TABLE backup_file (name TEXT PRIMARY KEY, contents BLOB NOT NULL)", NULL);
    bool added = add_key(work, copy, "mac.key") && add_key(work, copy, VAULT_KEY_NAME) &&
                 add_folder(work, copy, "keys") && add_folder(work, copy, "acme");
    return close_database(work, copy, "store the keys") && added;
}

static bool add_trailer(struct work *work, const char *draft, int descriptor)
{
    struct slice bytes = map_file(work, draft);
    if (!bytes.data)
        return false;
    char trailer[TRAILER_BYTES] = MARK;
    struct digest digest = digest_of(bytes);
    memcpy(trailer + strlen(MARK), digest.bytes, sizeof digest.bytes);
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
        bytes = map_file(&work, draft.path);
    draft_remove(&draft, &work.arena);
    bool done = bytes.data && (file_write_all(descriptor, bytes) ||
                               error_set(error, "cannot write the backup: %m"));
    arena_free(&work.arena);
    return done;
}

/* A pipe cannot be mapped, so what it carries goes through a file. */
static struct slice map_input(struct work *work)
{
    char block[65536];
    const char *path = path_of(work, "input");
    int copy = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool done = copy >= 0;
    while (done && !feof(stdin)) {
        size_t length = fread(block, 1, sizeof block, stdin);
        done = !ferror(stdin) && file_write_all(copy, (struct slice){block, length});
    }
    if (!done)
        error_set(work->error, "cannot copy standard input: %m");
    if (copy >= 0)
        close(copy);
    struct slice bytes = done ? map_file(work, path) : SLICE_ABSENT;
    unlink(path);
    return bytes;
}

static bool unpack_database(struct work *work, const char *file)
{
    bool is_input = text_equal(file, "-");
    struct slice bytes = is_input ? map_input(work) : map_file(work, file);
    file = is_input ? "standard input" : file;
    if (!bytes.data)
        return false;
    size_t length = bytes.length > TRAILER_BYTES ? bytes.length - TRAILER_BYTES : 0;
    struct slice trailer = slice_after(bytes, length);
    if (!length || !slice_starts_with(trailer, MARK))
        return error_set(work->error, "%s is not a postern backup, or is cut short", file);
    struct digest digest = digest_of(slice_first(bytes, length));
    if (!slice_equal(digest_slice(&digest), slice_after(trailer, strlen(MARK))))
        return error_set(work->error, "%s is damaged: its checksum is wrong", file);
    return file_create_private(path_of(work, "postern.db"), slice_first(bytes, length),
                               work->error);
}

/* The checksum does not tell whether the database was sound when it was copied. */
static bool is_sound(struct work *work, struct database *database)
{
    struct row *row = sql_first(database, "PRAGMA integrity_check(1)", NULL);
    const char *verdict = row ? row_text(row, 0, &work->arena) : database->reason.message;
    sqlite3_reset(row ? row->statement : NULL);
    return text_equal(verdict, "ok") ||
           error_set(work->error, "the backup's database is damaged: %s", verdict);
}

static bool unpack_keys(struct work *work, struct database *database)
{
    for (struct row *row = sql_first(database, "SELECT name, contents FROM backup_file", NULL); row;
         row = sql_next(row)) {
        const char *name = row_text(row, 0, &work->arena);
        if (!is_key_name(name))
            return error_set(work->error, "the backup holds a file that is not a key");
        if (!file_create_private(path_of(work, name), row_slice(row, 1, &work->arena), work->error))
            return false;
    }
    /* Keys are never in a live database, not even in its free pages. */
    sql_run(database, "PRAGMA secure_delete = ON", NULL);
    sql_run(database, "DROP TABLE backup_file", NULL);
    return true;
}

bool store_unpack_backup(const char *file, const char *directory, const struct log *log,
                         struct error *error)
{
    struct work work = {.directory = directory, .log = log, .error = error};
    struct database *database = NULL;
    bool done = unpack_database(&work, file) &&
                file_make_private_directory(path_of(&work, "keys"), error) &&
                file_make_private_directory(path_of(&work, "acme"), error) &&
                (database = open_database(&work, path_of(&work, "postern.db")));
    if (done) {
        bool unpacked = is_sound(&work, database) && unpack_keys(&work, database);
        done = close_database(&work, database, "read the backup") && unpacked;
    }
    arena_free(&work.arena);
    return done;
}

bool store_fill_postgres(const struct backup_source *target, const char *stage,
                         const char *old_file, struct error *error)
{
    struct work work = {.directory = stage, .log = target->log, .error = error};
    struct database *postgres =
        postgres_open(target->database, DATABASE_WRITER, NULL, target->log, error);
    struct database *sqlite = postgres ? open_database(&work, path_of(&work, "postern.db")) : NULL;
    bool done =
        sqlite &&
        (!transfer_postgres_format(postgres) ||
         (transfer_check_no_replica(postgres, error) && store_back_up(target, old_file, error))) &&
        postgres_migrate(postgres, error) && transfer_to_postgres(sqlite, postgres, error);
    database_close(sqlite);
    database_close(postgres);
    arena_free(&work.arena);
    return done;
}

static enum store_result note_restored(struct database *database, void *context)
{
    bool revoke_all = *(const bool *)context;
    if (revoke_all) {
        sql_run(database, "DELETE FROM grant_record", NULL);
        sql_run(database, "DELETE FROM code_record", NULL);
        sql_run(database, "DELETE FROM browser_session_record", NULL);
    }
    /* A link that was used after the backup would work again, and may still be in a mailbox. */
    sql_run(database, "DELETE FROM setup_record", NULL);
    sql_run(database, "DELETE FROM invitation_record", NULL);
    sql_run(database, "DELETE FROM reset_record", NULL);
    sql_audit(database, &(struct audit_event){
                            .event = "backup.restored",
                            .detail = revoke_all ? "all access was revoked" : "access was kept",
                        });
    return STORE_OK;
}

enum store_result store_note_restored(struct store *store, bool revoke_all)
{
    return store_write(store, note_restored, &revoke_all);
}
