#include "store/postgres/connection.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "store/postgres/dialect.h"
#include "store/postgres/postgres.h"

#include <assert.h>
#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define OLDEST_SERVER 150000
#define PARAMETERS_MAX 32
#define STOP_CHECK_MS 50

/*
 * Each statement is planned once and uses an index where there is one, as in SQLite. A plan that
 * was made while a table was small thus stays good. A transaction must see what was committed while
 * it waited for the write lock, and a commit must be durable before it is acknowledged. The
 * server gives up on a statement that we have left, which may hold the write lock, and within a
 * minute on the connections of a machine that has died.
 */
#define SETTINGS                                                                                   \
    "SELECT set_config(name, value, false) FROM (VALUES"                                           \
    " ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('jit', 'off'),"       \
    " ('default_transaction_isolation', 'read committed'), ('standard_conforming_strings', 'on')," \
    " ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'),"                           \
    " ('tcp_keepalives_count', '3'),"                                                              \
    " ('client_connection_check_interval', '250'), ('synchronous_commit',"                         \
    "  coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')),"

static const char reader_settings[] =
    SETTINGS " ('default_transaction_read_only', 'on')) AS settings (name, value)";

/* A replica that freezes while it holds the write lock loses it. */
static const char writer_settings[] =
    SETTINGS " ('lock_timeout', '500'), ('idle_in_transaction_session_timeout', '10s')"
             ") AS settings (name, value)";

/* libpq's own complaints quote the URL, or a piece of the password that they took for a host. */
bool connection_check_url(const char *url, struct error *error)
{
    PQconninfoOption *options = store_is_database_url(url) ? PQconninfoParse(url, NULL) : NULL;
    bool is_valid = options != NULL;
    for (const PQconninfoOption *option = options; is_valid && option->keyword; option++) {
        bool is_place = text_equal(option->keyword, "host") ||
                        text_equal(option->keyword, "port") ||
                        text_equal(option->keyword, "dbname");
        is_valid = !is_place || !slice_contains(slice_of(option->val), '@');
    }
    PQconninfoFree(options);
    return is_valid || error_set(error, "the database is not a URL like " STORE_URL_EXAMPLE
                                        "; check the names of any parameters after the \"?\", and "
                                        "put a password in ~/.pgpass or PGPASSWORD");
}

void connection_drop(struct connection *connection)
{
    PQfinish(connection->handle);
    connection->handle = NULL;
    connection->in_transaction = false;
    connection->pending_count = 0;
}

/* libpq's advice, on the lines after the first, is left out. Always false. */
static bool lose(struct database *database, const char *what, const char *cause)
{
    struct error error;
    error_set(&error, "%s: %.*s", what, (int)strcspn(cause, "\n"), cause);
    connection_drop(database->connection);
    return database_fail(database, FAILURE_ERROR, error.message);
}

static bool check_alive(struct database *database, bool is_alive)
{
    const struct connection *connection = database->connection;
    return is_alive || lose(database, "the connection to PostgreSQL was lost",
                            PQerrorMessage(connection->handle));
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* The URL overrides what comes before it. A standby would not know of the latest revocations. */
static PGconn *connect_to(const char *url)
{
    const char *const settings[][2] = {
        {"fallback_application_name", "postern"},
        {"connect_timeout", "3"},
        {"keepalives_idle", "10"},
        {"tcp_user_timeout", "10000"},
        {"dbname", url},
        {"target_session_attrs", "read-write"},
        {"client_encoding", "UTF8"},
    };
    const char *keywords[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return memory_check(PQconnectdbParams(keywords, values, true));
}

static bool expect(struct database *database, bool was_sent, struct pending pending)
{
    struct connection *connection = database->connection;
    if (was_sent)
        connection->pending[connection->pending_count++] = pending;
    return check_alive(database, was_sent);
}

bool connection_open(struct database *database)
{
    static const char refused[] = "cannot use PostgreSQL";
    struct connection *connection = database->connection;
    PGconn *handle = connection->handle = connect_to(connection->url);
    connection->generation++;
    if (PQstatus(handle) != CONNECTION_OK || PQsetnonblocking(handle, true) != 0 ||
        !PQenterPipelineMode(handle))
        return lose(database, refused, PQerrorMessage(handle));
    if (PQserverVersion(handle) < OLDEST_SERVER)
        return lose(database, refused, "postern needs version 15 or later");
    if (!text_equal(PQparameterStatus(handle, "server_encoding"), "UTF8"))
        return lose(database, refused, "the database must be created with ENCODING 'UTF8'");
    PQsetNoticeProcessor(handle, ignore_notice, NULL);
    const char *settings = connection->role == DATABASE_WRITER ? writer_settings : reader_settings;
    if (expect(database, PQsendQueryParams(handle, settings, 0, NULL, NULL, NULL, NULL, 0),
               (struct pending){0}))
        connection_collect(database);
    if (connection->role == DATABASE_WRITER &&
        !sql_scalar(database, "SELECT pg_try_advisory_lock_shared(" POSTGRES_PRESENCE_LOCK ")",
                    NULL))
        database_fail(database, FAILURE_ERROR, "a restore is replacing the database; wait for it");
    if (database->failure)
        connection_drop(connection);
    return !database->failure;
}

/* Every value travels in binary, with its type. */
struct parameters {
    int count;
    Oid types[PARAMETERS_MAX];
    const char *values[PARAMETERS_MAX];
    int lengths[PARAMETERS_MAX];
    int formats[PARAMETERS_MAX];
    uint64_t integers[PARAMETERS_MAX];
};

static void add_parameter(struct parameters *parameters, struct arena *arena,
                          const struct sql_value *value)
{
    int index = parameters->count++;
    assert(index < PARAMETERS_MAX);
    struct slice bytes = value->bytes;
    parameters->types[index] = TYPE_BYTEA;
    if (value->type == SQL_TYPE_TEXT) {
        parameters->types[index] = TYPE_TEXT;
        bytes = dialect_escape(arena, bytes);
    } else if (value->type == SQL_TYPE_INTEGER) {
        parameters->types[index] = TYPE_BIGINT;
        parameters->integers[index] = htobe64((uint64_t)value->integer);
        bytes = (struct slice){(const char *)&parameters->integers[index], sizeof(uint64_t)};
    }
    parameters->values[index] = bytes.data;
    parameters->lengths[index] = (int)bytes.length;
    parameters->formats[index] = 1;
}

static bool prepare(struct row *row, const char *name, const struct sql_value *values,
                    const struct parameters *parameters)
{
    const struct connection *connection = row->database->connection;
    struct statement *statement = row->statement;
    if (statement->prepared_on == connection->generation)
        return true;
    statement->prepared_on = connection->generation;
    struct buffer sql = {0};
    dialect_translate(&sql, row->sql, values);
    bool was_sent = PQsendPrepare(connection->handle, name, buffer_text(&sql), parameters->count,
                                  parameters->types);
    buffer_free(&sql);
    return expect(row->database, was_sent, (struct pending){statement, true});
}

void connection_send(struct row *row, const struct sql_value *values)
{
    struct database *database = row->database;
    const struct connection *connection = database->connection;
    if (connection->pending_count + 2 > PENDING_MAX)
        connection_collect(database);
    if (!connection->handle)
        database_fail(database, FAILURE_ERROR, "the connection to PostgreSQL was lost");
    if (database->failure)
        return;
    struct arena arena = {0};
    struct parameters parameters = {0};
    for (const struct sql_value *value = values; value && value->type != SQL_TYPE_END; value++)
        add_parameter(&parameters, &arena, value);
    const char *name = arena_format(&arena, "s%td", row - database->statements);
    if (prepare(row, name, values, &parameters))
        expect(database,
               PQsendQueryPrepared(connection->handle, name, parameters.count, parameters.values,
                                   parameters.lengths, parameters.formats, 1),
               (struct pending){row->statement, false});
    arena_free(&arena);
}

/* Sends and receives until PQgetResult() would not block. False if the connection is gone. */
static bool await_result(struct database *database, int64_t deadline)
{
    struct connection *connection = database->connection;
    while (PQisBusy(connection->handle)) {
        int unsent = PQflush(connection->handle);
        int64_t left = deadline - clock_monotonic_ms();
        if (!check_alive(database, unsent >= 0))
            return false;
        if (!PQisBusy(connection->handle))
            break;
        if (connection->should_stop && connection->should_stop(connection->stop_context)) {
            connection_drop(connection);
            return database_fail(database, FAILURE_STOPPED, "interrupted");
        }
        if (left <= 0) {
            connection_drop(connection);
            return database_fail(database, FAILURE_BUSY, "PostgreSQL did not answer in time");
        }
        struct pollfd socket = {PQsocket(connection->handle), unsent ? POLLIN | POLLOUT : POLLIN,
                                0};
        poll(&socket, 1, connection->should_stop ? STOP_CHECK_MS : (int)left);
        if (!check_alive(database, PQconsumeInput(connection->handle)))
            return false;
    }
    return true;
}

static void refuse_role(struct database *database, const char *message)
{
    struct error error;
    error_set(&error, "%s; connect as the role that owns the database", message);
    database_fail(database, FAILURE_ERROR, error.message);
}

/* The detail of an error may quote a row, so only its first message is kept. */
static void note_error(struct database *database, const PGresult *result)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    bool became_standby = text_equal(state, "25006");
    if (!message || !text_equal(severity, "ERROR") || became_standby)
        lose(database, "the connection to PostgreSQL was lost",
             message ? message : PQresultErrorMessage(result));
    else if (text_equal(state, "55P03"))
        database_fail(database, FAILURE_BUSY,
                      "another process holds the write lock; is a transaction open in psql?");
    else if (text_equal(state, "42501"))
        refuse_role(database, message);
    else
        database_fail(database, FAILURE_ERROR, message);
}

/* After an error, the server skips the commands that were sent with it. */
static void take_result(struct database *database, struct pending pending, PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    bool succeeded = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (!succeeded && status != PGRES_PIPELINE_ABORTED)
        note_error(database, result);
    if (pending.prepares && !succeeded)
        pending.statement->prepared_on = 0;
    if (pending.statement && !pending.prepares) {
        PQclear(pending.statement->result);
        pending.statement->result = result;
    } else {
        PQclear(result);
    }
}

void connection_collect(struct database *database)
{
    struct connection *connection = database->connection;
    if (!connection->pending_count || !check_alive(database, PQpipelineSync(connection->handle)))
        return;
    int64_t deadline = clock_monotonic_ms() + connection->patience_ms;
    for (size_t i = 0; i < connection->pending_count; i++) {
        if (!await_result(database, deadline))
            return;
        take_result(database, connection->pending[i], PQgetResult(connection->handle));
        if (!connection->handle || !await_result(database, deadline))
            return;
        PQclear(PQgetResult(connection->handle)); /* the NULL that ends each command's results */
    }
    connection->pending_count = 0;
    if (!await_result(database, deadline))
        return;
    PGresult *end = PQgetResult(connection->handle);
    if (check_alive(database, PQresultStatus(end) == PGRES_PIPELINE_SYNC))
        connection->in_transaction = PQtransactionStatus(connection->handle) != PQTRANS_IDLE;
    PQclear(end);
}
