#include "store/sql/database.h"

#include "core/base/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct database *database_new(const struct driver *driver, void *connection,
                              const struct clock *clock, const struct log *log)
{
    struct database *database = memory_new(sizeof *database);
    database->driver = driver;
    database->connection = connection;
    database->clock = clock;
    database->log = log;
    return database;
}

void database_close(struct database *database)
{
    if (database)
        database->driver->close(database);
    free(database);
}

bool database_fail(struct database *database, enum failure failure, const char *reason)
{
    if (database->failure)
        return false;
    database->failure = failure;
    return error_set(&database->reason, "%s", reason);
}

enum store_result database_move_on(struct database *database, enum store_result result)
{
    for (struct row *row = database->in_use; row; row = row->next_in_use) {
        database->driver->reset(row);
        row->in_use = false;
    }
    database->in_use = NULL;
    sql_stop_when(database, NULL, NULL);
    enum failure failure = database->failure;
    database->failure = FAILURE_NONE;
    if (!failure)
        return result;
    if (failure == FAILURE_STOPPED)
        return STORE_FAILED;
    log_error(database->log, "database: %s", database->reason.message);
    if (database->driver->forget_cache)
        database->driver->forget_cache(database);
    return failure == FAILURE_BUSY ? STORE_BUSY : STORE_FAILED;
}

enum store_result database_finish(struct database *database, enum store_result result)
{
    database->driver->wait(database);
    return database_move_on(database, result);
}

static struct row *find_statement(struct database *database, const char *sql)
{
    const size_t size = COUNT_OF(database->statements);
    for (size_t probe = 0; probe < size; probe++) {
        struct row *row = &database->statements[((uintptr_t)sql / 8 + probe) % size];
        if (!row->sql)
            *row = (struct row){.sql = sql, .database = database};
        if (row->sql == sql)
            return row;
    }
    database_fail(database, FAILURE_ERROR, "too many distinct statements");
    return NULL;
}

static struct row *start(struct database *database, const char *sql, const struct sql_value *values,
                         bool wants_rows)
{
    struct row *row = database->failure ? NULL : find_statement(database, sql);
    if (!row)
        return NULL;
    if (!row->in_use) {
        row->in_use = true;
        row->next_in_use = database->in_use;
        database->in_use = row;
    }
    database->driver->start(row, values, wants_rows);
    return row;
}

struct row *sql_first(struct database *database, const char *sql, const struct sql_value *values)
{
    struct row *row = start(database, sql, values, true);
    return row ? sql_next(row) : NULL;
}

struct row *sql_next(struct row *row)
{
    assert(row->in_use);
    return !row->database->failure && row->database->driver->step(row) ? row : NULL;
}

void sql_run(struct database *database, const char *sql, const struct sql_value *values)
{
    start(database, sql, values, false);
}

int64_t sql_changes(struct database *database, const char *sql, const struct sql_value *values)
{
    struct row *row = start(database, sql, values, true);
    while (row && sql_next(row))
        continue;
    return database->failure ? 0 : database->driver->changes(row);
}

int64_t sql_scalar(struct database *database, const char *sql, const struct sql_value *values)
{
    struct row *row = sql_first(database, sql, values);
    return row ? row_integer(row, 0) : 0;
}

void sql_stop_when(struct database *database, int (*should_stop)(void *context), void *context)
{
    database->driver->stop_when(database, should_stop, context);
}

bool sql_is_postgres(const struct database *database)
{
    return database->driver->is_remote;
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
    return row->database->driver->is_null(row, column);
}

int64_t row_integer(struct row *row, int column)
{
    assert(row->in_use);
    return row->database->driver->integer(row, column);
}

static struct slice borrow_bytes(struct row *row, int column)
{
    return row_is_null(row, column) ? SLICE_ABSENT : row->database->driver->bytes(row, column);
}

struct digest row_digest(struct row *row, int column)
{
    struct digest digest = {0};
    struct slice bytes = borrow_bytes(row, column);
    if (bytes.length == sizeof digest.bytes)
        memcpy(digest.bytes, bytes.data, sizeof digest.bytes);
    return digest;
}

char *row_text(struct row *row, int column, struct arena *arena)
{
    return arena_text(arena, borrow_bytes(row, column));
}

struct slice row_slice(struct row *row, int column, struct arena *arena)
{
    return arena_slice(arena, borrow_bytes(row, column));
}
