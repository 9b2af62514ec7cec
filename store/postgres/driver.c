#include "store/postgres/postgres.h"

#include "core/base/memory.h"
#include "store/postgres/connection.h"
#include "store/postgres/dialect.h"

#include <stdlib.h>
#include <string.h>

#define READER_PATIENCE_MS 10000
#define WRITER_PATIENCE_MS 30000

static void close_connection(struct database *database)
{
    struct connection *connection = database->connection;
    connection_drop(connection);
    for (size_t i = 0; i < COUNT_OF(database->statements); i++) {
        struct statement *statement = database->statements[i].statement;
        PQclear(statement ? statement->result : NULL);
        free(statement);
    }
    arena_free(&connection->texts);
    explicit_bzero(connection->url, strlen(connection->url));
    free(connection->url);
    free(connection);
}

static void run(struct row *row, const struct sql_value *values, bool wants_rows)
{
    const struct connection *connection = row->database->connection;
    if (!connection->handle && connection->role == DATABASE_READER &&
        !connection_open(row->database))
        return;
    connection_send(row, values);
    if (wants_rows)
        connection_collect(row->database);
}

/* An idle connection may have ended unnoticed. A read that stands alone is safe to send again. */
static void start(struct row *row, const struct sql_value *values, bool wants_rows)
{
    struct database *database = row->database;
    const struct connection *connection = database->connection;
    if (!row->statement)
        row->statement = memory_new(sizeof(struct statement));
    ((struct statement *)row->statement)->position = -1;
    bool may_repeat = connection->role == DATABASE_READER && connection->handle &&
                      !connection->in_transaction && !connection->pending_count;
    run(row, values, wants_rows);
    if (may_repeat && !connection->handle && database->failure == FAILURE_ERROR) {
        database->failure = FAILURE_NONE;
        run(row, values, wants_rows);
    }
}

static bool step(struct row *row)
{
    struct statement *statement = row->statement;
    return ++statement->position < PQntuples(statement->result);
}

static int64_t changes(struct row *row)
{
    const struct statement *statement = row->statement;
    return strtoll(PQcmdTuples(statement->result), NULL, 10);
}

static void reset(struct row *row)
{
    struct connection *connection = row->database->connection;
    struct statement *statement = row->statement;
    PQclear(statement->result);
    statement->result = NULL;
    arena_free(&connection->texts);
}

static void stop_when(struct database *database, int (*should_stop)(void *context), void *context)
{
    struct connection *connection = database->connection;
    connection->should_stop = should_stop;
    connection->stop_context = context;
}

static bool is_null(struct row *row, int column)
{
    const struct statement *statement = row->statement;
    return PQgetisnull(statement->result, statement->position, column);
}

static struct slice bytes(struct row *row, int column)
{
    struct connection *connection = row->database->connection;
    const struct statement *statement = row->statement;
    struct slice value = {PQgetvalue(statement->result, statement->position, column),
                          (size_t)PQgetlength(statement->result, statement->position, column)};
    return PQftype(statement->result, column) == TYPE_TEXT
               ? dialect_unescape(&connection->texts, value)
               : value;
}

/* A boolean or an integer of any width, with its most significant byte first. NULL has no bytes. */
static int64_t integer(struct row *row, int column)
{
    const struct statement *statement = row->statement;
    struct slice value = bytes(row, column);
    if (value.length && PQfsize(statement->result, column) < 0)
        database_fail(row->database, FAILURE_ERROR, "a column that was read is not an integer");
    uint64_t bits = value.length && (value.data[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < value.length; i++)
        bits = bits << 8 | (unsigned char)value.data[i];
    return (int64_t)bits;
}

static bool is_in_transaction(struct database *database)
{
    return ((const struct connection *)database->connection)->in_transaction;
}

static const struct driver driver = {
    .is_remote = true,
    .close = close_connection,
    .start = start,
    .step = step,
    .changes = changes,
    .reset = reset,
    .wait = connection_collect,
    .stop_when = stop_when,
    .is_null = is_null,
    .integer = integer,
    .bytes = bytes,
    .begin = transaction_begin,
    .commit = transaction_commit,
    .is_in_transaction = is_in_transaction,
};

struct database *postgres_open(const char *url, enum database_role role, const struct clock *clock,
                               const struct log *log, struct error *error)
{
    if (!connection_check_url(url, error))
        return NULL;
    struct connection *connection = memory_new(sizeof *connection);
    connection->url = memory_string(url);
    connection->role = role;
    connection->patience_ms = role == DATABASE_WRITER ? WRITER_PATIENCE_MS : READER_PATIENCE_MS;
    struct database *database = database_new(&driver, connection, clock, log);
    if (role == DATABASE_READER || connection_open(database))
        return database;
    *error = database->reason;
    database_close(database);
    return NULL;
}
