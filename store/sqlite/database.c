#include "store/sqlite/database.h"

#include "core/base/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A reader is blocked only while another process recovers or closes the database. */
#define READER_BUSY_TIMEOUT_MS 200

/* One of SQLite's instructions may go through a whole note. */
#define INSTRUCTIONS_BETWEEN_CHECKS 200

static const char reader_settings[] = "PRAGMA query_only = ON; PRAGMA cache_size = -1024;";
static const char writer_settings[] = "PRAGMA synchronous = FULL;"
                                      "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;"
                                      "PRAGMA journal_size_limit = 16777216;";

struct database *database_open(const char *path, enum database_role role, const struct clock *clock,
                               const struct log *log, struct error *error)
{
    bool writes = role == DATABASE_WRITER;
    struct database *database = memory_new(sizeof *database);
    database->clock = clock;
    database->log = log;
    int status = sqlite3_open_v2(path, &database->connection,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK) {
        sqlite3_busy_timeout(database->connection,
                             writes ? DATABASE_BUSY_TIMEOUT_MS : READER_BUSY_TIMEOUT_MS);
        sqlite3_db_config(database->connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
        status = sqlite3_exec(database->connection, writes ? writer_settings : reader_settings,
                              NULL, NULL, NULL);
    }
    if (status == SQLITE_OK)
        return database;
    database_explain(database, status, error);
    error_set(error, "cannot open %s: %s", path, error->message);
    database_close(database);
    return NULL;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < COUNT_OF(database->statements); i++)
        sqlite3_finalize(database->statements[i].statement);
    sqlite3_close(database->connection);
    free(database);
}

enum store_result database_finish(struct database *database, enum store_result result)
{
    for (struct row *row = database->in_use; row; row = row->next_in_use) {
        sqlite3_reset(row->statement);
        sqlite3_clear_bindings(row->statement);
        row->in_use = false;
    }
    database->in_use = NULL;
    sql_stop_when(database, NULL, NULL);
    int failure = database->failure;
    database->failure = SQLITE_OK;
    if (failure == SQLITE_OK)
        return result;
    if (failure == SQLITE_INTERRUPT)
        return STORE_FAILED;
    log_error(database->log, "database: %s", database->reason.message);
    /* A bad page would otherwise stay in the cache after the file has been mended. */
    sqlite3_db_release_memory(database->connection);
    return failure == SQLITE_BUSY ? STORE_BUSY : STORE_FAILED;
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

bool database_explain(const struct database *database, int status, struct error *error)
{
    int cause = system_cause(database->connection, status);
    return error_set(error, "%s%s%s", sqlite3_errmsg(database->connection),
                     cause ? "; the system last said: " : "", cause ? strerror(cause) : "");
}

static bool succeeded(struct database *database, int status)
{
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    database->failure = status;
    return database_explain(database, status, &database->reason);
}

static struct row *prepare(struct database *database, const char *sql)
{
    const size_t size = COUNT_OF(database->statements);
    for (size_t probe = 0; probe < size; probe++) {
        struct row *row = &database->statements[((uintptr_t)sql / 8 + probe) % size];
        if (row->sql == sql)
            return row;
        if (row->sql)
            continue;
        if (!succeeded(database,
                       sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &row->statement, NULL)))
            return NULL;
        row->sql = sql;
        row->database = database;
        return row;
    }
    database->failure = SQLITE_MISUSE;
    error_set(&database->reason, "too many distinct statements");
    return NULL;
}

static int bind(sqlite3_stmt *statement, int index, const struct sql_value *value)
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

struct row *sql_first(struct database *database, const char *sql, const struct sql_value *values)
{
    struct row *row = database->failure == SQLITE_OK ? prepare(database, sql) : NULL;
    if (!row)
        return NULL;
    if (row->in_use) {
        sqlite3_reset(row->statement);
    } else {
        row->in_use = true;
        row->next_in_use = database->in_use;
        database->in_use = row;
    }
    for (int i = 0; values && values[i].type != SQL_TYPE_END; i++)
        if (!succeeded(database, bind(row->statement, i + 1, &values[i])))
            return NULL;
    return sql_next(row);
}

struct row *sql_next(struct row *row)
{
    assert(row->in_use);
    if (row->database->failure != SQLITE_OK)
        return NULL;
    int status = sqlite3_step(row->statement);
    return succeeded(row->database, status) && status == SQLITE_ROW ? row : NULL;
}

int64_t sql_run(struct database *database, const char *sql, const struct sql_value *values)
{
    for (struct row *row = sql_first(database, sql, values); row;)
        row = sql_next(row);
    return database->failure == SQLITE_OK ? sqlite3_changes64(database->connection) : 0;
}

int64_t sql_scalar(struct database *database, const char *sql, const struct sql_value *values)
{
    struct row *row = sql_first(database, sql, values);
    return row ? row_integer(row, 0) : 0;
}

void sql_stop_when(struct database *database, int (*should_stop)(void *context), void *context)
{
    sqlite3_progress_handler(database->connection, INSTRUCTIONS_BETWEEN_CHECKS, should_stop,
                             context);
}

int64_t sql_last_id(struct database *database)
{
    return sqlite3_last_insert_rowid(database->connection);
}

int64_t sql_now(const struct database *database)
{
    return clock_seconds(database->clock);
}

int64_t sql_now_ms(const struct database *database)
{
    return clock_milliseconds(database->clock);
}

struct sql_value sql_text(const char *text)
{
    return sql_slice(slice_of(text));
}

struct sql_value sql_slice(struct slice text)
{
    return (struct sql_value){.type = SQL_TYPE_TEXT, .bytes = text};
}

struct sql_value sql_digest(const struct digest *digest)
{
    return (struct sql_value){SQL_TYPE_BLOB, digest ? digest_slice(digest) : SLICE_ABSENT, 0};
}

struct sql_value sql_integer(int64_t integer)
{
    return (struct sql_value){.type = SQL_TYPE_INTEGER, .integer = integer};
}

bool row_is_null(struct row *row, int column)
{
    assert(row->in_use);
    return sqlite3_column_type(row->statement, column) == SQLITE_NULL;
}

int64_t row_integer(struct row *row, int column)
{
    assert(row->in_use);
    return sqlite3_column_int64(row->statement, column);
}

struct digest row_digest(struct row *row, int column)
{
    assert(row->in_use);
    struct digest digest = {0};
    const void *bytes = sqlite3_column_blob(row->statement, column);
    if (bytes && sqlite3_column_bytes(row->statement, column) == sizeof digest.bytes)
        memcpy(digest.bytes, bytes, sizeof digest.bytes);
    return digest;
}

static struct slice borrow_text(struct row *row, int column)
{
    if (row_is_null(row, column))
        return SLICE_ABSENT;
    const char *text = memory_check((void *)sqlite3_column_text(row->statement, column));
    return (struct slice){text, (size_t)sqlite3_column_bytes(row->statement, column)};
}

char *row_text(struct row *row, int column, struct arena *arena)
{
    return arena_text(arena, borrow_text(row, column));
}

struct slice row_slice(struct row *row, int column, struct arena *arena)
{
    return arena_slice(arena, borrow_text(row, column));
}
