/*
 * PRAGMA user_version counts the migrations applied. All that are missing run in one transaction,
 * after a backup has been set aside, so a failure or a crash changes nothing.
 */
#include "store/sqlite/driver.h"

#include "core/base/embedded.h"
#include "core/base/folder.h"
#include "store/backup/backup.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

/* "pstn", which tells our database from somebody else's. */
#define APPLICATION_ID 0x7073746e

static bool execute(struct database *database, const char *sql, struct error *error)
{
    int status = sqlite3_exec(sqlite_of(database), sql, NULL, NULL, NULL);
    return status == SQLITE_OK || sqlite_explain(database, status, error);
}

static bool read_version(struct database *database, int64_t *version, struct error *error)
{
    struct row *row = sql_first(database,
                                "SELECT user_version, application_id,"
                                " (SELECT count(*) FROM sqlite_schema)"
                                " FROM pragma_user_version, pragma_application_id",
                                NULL);
    if (!row)
        return error_set(error, "%s", database->reason.message);
    *version = row_integer(row, 0);
    bool ours = row_integer(row, 1) == APPLICATION_ID || row_integer(row, 2) == 0;
    database_finish(database, STORE_OK);
    if (!ours || *version < 0)
        return error_set(error, "it is not a postern database");
    if (*version > (int64_t)embedded_migrations.count)
        return error_set(error,
                         "it was written by a newer postern (format %lld; this one reads up to "
                         "%zu). Upgrade postern, or restore a backup",
                         (long long)*version, embedded_migrations.count);
    return true;
}

/*
 * The caller holds the write lock, so the backup misses nothing. One that an earlier upgrade from
 * this format left is replaced only once the new one is whole.
 */
static bool back_up(struct database *database, struct arena *arena, const char *path,
                    int64_t version, struct error *error)
{
    const char *directory = dirname(arena_string(arena, path));
    const char *file = arena_format(arena, "%s/format-%lld.backup", directory, (long long)version);
    const char *fresh = arena_format(arena, "%s.new", file);
    const struct backup_source source = {.directory = directory, .log = database->log};
    unlink(fresh);
    bool done = store_back_up(&source, fresh, error) &&
                (rename(fresh, file) == 0 || error_set(error, "cannot create %s: %m", file)) &&
                folder_sync(directory, error);
    if (!done) {
        unlink(fresh);
        return error_set(error, "it needs an upgrade, and the backup before that failed: %s",
                         error->message);
    }
    log_info(database->log, "upgrading the database; the old one is kept as %s", file);
    return true;
}

bool sqlite_apply_migrations(struct database *database, size_t from, size_t to, struct error *error)
{
    for (size_t i = from; i < to; i++) {
        const struct embedded_file *migration = &embedded_migrations.items[i];
        if (!execute(database, migration->text, error))
            return error_set(error, "migration %s failed: %s", migration->name, error->message);
    }
    /* A pragma takes no bound parameter. */
    char pragmas[128];
    snprintf(pragmas, sizeof pragmas, "PRAGMA application_id = %d; PRAGMA user_version = %zu",
             APPLICATION_ID, to);
    return execute(database, pragmas, error);
}

static bool apply_missing(struct database *database, struct arena *arena, const char *path,
                          struct error *error)
{
    int64_t version = 0;
    if (!read_version(database, &version, error))
        return false;
    if ((size_t)version == embedded_migrations.count)
        return true;
    if (version > 0 && !back_up(database, arena, path, version, error))
        return false;
    return sqlite_apply_migrations(database, (size_t)version, embedded_migrations.count, error);
}

/* Processes that switch a new database at once get SQLITE_BUSY without the usual wait. */
static bool use_write_ahead_log(struct database *database, struct error *error)
{
    const int pause_ms = 20;
    for (int waited = 0; !execute(database, "PRAGMA journal_mode = WAL", error);
         waited += pause_ms) {
        if (sqlite3_errcode(sqlite_of(database)) != SQLITE_BUSY ||
            waited >= DATABASE_BUSY_TIMEOUT_MS)
            return false;
        sqlite3_sleep(pause_ms);
    }
    return true;
}

static bool migrate(struct database *database, const char *path, struct error *error)
{
    int64_t version = 0;
    if (!read_version(database, &version, error) || !use_write_ahead_log(database, error))
        return false;
    if ((size_t)version == embedded_migrations.count)
        return true;
    /* Another process may get there first, so the version is read again under the lock. */
    struct arena arena = {0};
    bool done = execute(database, "BEGIN IMMEDIATE", error) &&
                apply_missing(database, &arena, path, error) && execute(database, "COMMIT", error);
    arena_free(&arena);
    return done;
}

bool sqlite_migrate(struct database *database, const char *path, struct error *error)
{
    return migrate(database, path, error) ||
           error_set(error, "cannot use %s: %s", path, error->message);
}
