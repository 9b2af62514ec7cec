#include "store/sqlite/driver.h"

#include "core/base/memory.h"
#include "store/sqlite/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#define LOCK_ATTEMPT_MS 250

/* A reader is blocked only while another process recovers or closes the database. */
#define READER_BUSY_TIMEOUT_MS 200

/* One of SQLite's instructions may go through a whole note. */
#define INSTRUCTIONS_BETWEEN_CHECKS 200

static const char reader_settings[] = "PRAGMA query_only = ON; PRAGMA cache_size = -1024;";
static const char writer_settings[] = "PRAGMA synchronous = FULL; PRAGMA cache_size = -1024;"
                                      "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;"
                                      "PRAGMA journal_size_limit = 16777216;";

struct sqlite {
    sqlite3 *handle;
    struct checkpoints checkpoints;
};

sqlite3 *sqlite_of(const struct database *database)
{
    return ((const struct sqlite *)database->connection)->handle;
}

/*
 * The errno behind a failure, or 0. sqlite3_system_errno() misses a commit's, and that of a read
 * which SQLite reports as corruption, so the files are asked first.
 */
static int system_cause(sqlite3 *connection, int status)
{
    if (status == SQLITE_CANTOPEN)
        return sqlite3_system_errno(connection);
    if (status != SQLITE_IOERR && status != SQLITE_CORRUPT)
        return 0;
    int cause = 0;
    sqlite3_file *journal = NULL;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, &journal);
    if (journal && journal->pMethods)
        journal->pMethods->xFileControl(journal, SQLITE_FCNTL_LAST_ERRNO, &cause);
    if (!cause)
        sqlite3_file_control(connection, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause || status == SQLITE_CORRUPT ? cause : sqlite3_system_errno(connection);
}

bool sqlite_explain(const struct database *database, int status, struct error *error)
{
    int cause = system_cause(sqlite_of(database), status);
    return error_set(error, "%s%s%s", sqlite3_errmsg(sqlite_of(database)),
                     cause ? "; the system last said: " : "", cause ? strerror(cause) : "");
}

static bool succeeded(struct database *database, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    struct error error;
    sqlite_explain(database, status, &error);
    if (status == SQLITE_INTERRUPT)
        return database_fail(database, FAILURE_STOPPED, error.message);
    return database_fail(database, status == SQLITE_BUSY ? FAILURE_BUSY : FAILURE_ERROR,
                         error.message);
}

static void close_connection(struct database *database)
{
    for (size_t i = 0; i < COUNT_OF(database->statements); i++)
        sqlite3_finalize(database->statements[i].statement);
    sqlite3_close(sqlite_of(database));
    free(database->connection);
}

static bool prepare(struct row *row)
{
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v3(sqlite_of(row->database), row->sql, -1,
                                    SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    row->statement = statement;
    return succeeded(row->database, status);
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    struct slice bytes = value->bytes;
    if (value->type == SQL_TYPE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (!bytes.data)
        return sqlite3_bind_null(statement, index);
    if (value->type == SQL_TYPE_BLOB)
        return sqlite3_bind_blob64(statement, index, bytes.data, bytes.length, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, index, bytes.data, bytes.length, SQLITE_STATIC,
                               SQLITE_UTF8);
}

static bool step(struct row *row)
{
    int status = sqlite3_step(row->statement);
    return succeeded(row->database, status) && status == SQLITE_ROW;
}

static void start(struct row *row, const struct sql_value *values, bool wants_rows)
{
    if (!row->statement && !prepare(row))
        return;
    sqlite3_reset(row->statement);
    for (int i = 0; values && values[i].type != SQL_TYPE_END; i++)
        if (!succeeded(row->database, bind_value(row->statement, i + 1, &values[i])))
            return;
    while (!wants_rows && step(row))
        continue;
}

static int64_t changes(struct row *row)
{
    return sqlite3_changes64(sqlite_of(row->database));
}

static void reset(struct row *row)
{
    if (!row->statement)
        return;
    sqlite3_reset(row->statement);
    sqlite3_clear_bindings(row->statement);
}

static void wait_for_nothing(struct database *database)
{
    (void)database;
}

static void stop_when(struct database *database, int (*should_stop)(void *context), void *context)
{
    sqlite3_progress_handler(sqlite_of(database), INSTRUCTIONS_BETWEEN_CHECKS, should_stop,
                             context);
}

/* A bad page would otherwise stay in the cache after the file has been mended. */
static void forget_cache(struct database *database)
{
    sqlite3_db_release_memory(sqlite_of(database));
}

static bool is_null(struct row *row, int column)
{
    return sqlite3_column_type(row->statement, column) == SQLITE_NULL;
}

static int64_t integer(struct row *row, int column)
{
    return sqlite3_column_int64(row->statement, column);
}

static struct slice bytes(struct row *row, int column)
{
    const char *data = sqlite3_column_blob(row->statement, column);
    size_t length = (size_t)sqlite3_column_bytes(row->statement, column);
    return length ? (struct slice){memory_check((void *)data), length} : SLICE("");
}

/* SQLite would go on writing to a file that no later start will find. */
static void check_in_place(struct database *database)
{
    int moved = 0;
    sqlite3_file_control(sqlite_of(database), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (!moved)
        return;
    struct error error;
    error_set(&error, "%s was moved, replaced or removed; put it back, or restart",
              sqlite3_db_filename(sqlite_of(database), "main"));
    database_fail(database, FAILURE_ERROR, error.message);
}

static void begin(struct database *database)
{
    check_in_place(database);
    sql_run(database, "BEGIN IMMEDIATE", NULL);
    if (database->failure == FAILURE_BUSY)
        error_set(&database->reason, "another process holds the write lock; "
                                     "is a transaction open in a sqlite3 shell?");
}

static void commit(struct database *database)
{
    sql_run(database, "COMMIT", NULL);
}

static bool is_in_transaction(struct database *database)
{
    return !sqlite3_get_autocommit(sqlite_of(database));
}

static const struct driver driver = {
    .close = close_connection,
    .start = start,
    .step = step,
    .changes = changes,
    .reset = reset,
    .wait = wait_for_nothing,
    .stop_when = stop_when,
    .forget_cache = forget_cache,
    .is_null = is_null,
    .integer = integer,
    .bytes = bytes,
    .begin = begin,
    .commit = commit,
    .is_in_transaction = is_in_transaction,
};

struct database *sqlite_open(const char *path, enum database_role role, const struct clock *clock,
                             const struct log *log, struct error *error)
{
    bool writes = role == DATABASE_WRITER;
    struct sqlite *sqlite = memory_new(sizeof *sqlite);
    struct database *database = database_new(&driver, sqlite, clock, log);
    int status =
        sqlite3_open_v2(path, &sqlite->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK) {
        sqlite3_busy_timeout(sqlite->handle,
                             writes ? DATABASE_BUSY_TIMEOUT_MS : READER_BUSY_TIMEOUT_MS);
        sqlite3_db_config(sqlite->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
        status = sqlite3_exec(sqlite->handle, writes ? writer_settings : reader_settings, NULL,
                              NULL, NULL);
    }
    if (status == SQLITE_OK)
        return database;
    sqlite_explain(database, status, error);
    error_set(error, "cannot open %s: %s", path, error->message);
    database_close(database);
    return NULL;
}

void sqlite_prepare_for_writer(struct database *database)
{
    struct sqlite *sqlite = database->connection;
    sqlite3_busy_timeout(sqlite->handle, LOCK_ATTEMPT_MS);
    checkpoints_start(&sqlite->checkpoints, database);
}
