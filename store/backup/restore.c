#include "store/backup/restore.h"

#include "core/base/file.h"
#include "core/base/text.h"
#include "store/audit/audit.h"
#include "store/backup/transfer.h"
#include "store/backup/work.h"
#include "store/postgres/postgres.h"
#include "store/sqlite/driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A pipe cannot be mapped, so what it carries goes through a file. */
static struct slice map_input(struct work *work)
{
    char block[65536];
    const char *path = work_path(work, "input");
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
    struct slice bytes = done ? work_map_file(work, path) : SLICE_ABSENT;
    unlink(path);
    return bytes;
}

static bool unpack_database(struct work *work, const char *file)
{
    bool is_input = text_equal(file, "-");
    struct slice bytes = is_input ? map_input(work) : work_map_file(work, file);
    file = is_input ? "standard input" : file;
    if (!bytes.data)
        return false;
    size_t length = bytes.length > BACKUP_TRAILER_BYTES ? bytes.length - BACKUP_TRAILER_BYTES : 0;
    struct slice trailer = slice_after(bytes, length);
    if (!length || !slice_starts_with(trailer, BACKUP_MARK))
        return error_set(work->error, "%s is not a postern backup, or is cut short", file);
    struct digest digest = digest_of(slice_first(bytes, length));
    if (!slice_equal(digest_slice(&digest), slice_after(trailer, strlen(BACKUP_MARK))))
        return error_set(work->error, "%s is damaged: its checksum is wrong", file);
    return file_create_private(work_path(work, "postern.db"), slice_first(bytes, length),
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
        if (!work_is_key_name(name))
            return error_set(work->error, "the backup holds a file that is not a key");
        if (!file_create_private(work_path(work, name), row_slice(row, 1, &work->arena),
                                 work->error))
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
                file_make_private_directory(work_path(&work, "keys"), error) &&
                file_make_private_directory(work_path(&work, "acme"), error) &&
                (database = work_open_database(&work, work_path(&work, "postern.db")));
    if (done) {
        bool unpacked = is_sound(&work, database) && unpack_keys(&work, database);
        done = work_close_database(&work, database, "read the backup") && unpacked;
    }
    arena_free(&work.arena);
    return done;
}

bool store_fill_postgres(const struct backup_source *target, const char *stage,
                         const char *old_file, bool *may_be_replaced, struct error *error)
{
    struct work work = {.directory = stage, .log = target->log, .error = error};
    struct database *postgres =
        postgres_open(target->database, DATABASE_WRITER, NULL, target->log, error);
    struct database *sqlite =
        postgres ? work_open_database(&work, work_path(&work, "postern.db")) : NULL;
    bool done = sqlite && transfer_claim_postgres(postgres, error) &&
                (!transfer_postgres_format(postgres) || store_back_up(target, old_file, error)) &&
                postgres_migrate(postgres, error) && transfer_to_postgres(sqlite, postgres, error);
    *may_be_replaced = done || (postgres && postgres->failure == FAILURE_IN_DOUBT);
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
