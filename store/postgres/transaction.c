/*
 * The operations trust that there is one writer. Among replicas, an advisory lock that each
 * transaction takes first keeps that true.
 *
 * If the connection is lost after COMMIT was sent, the transaction may have been kept or not. To
 * call it failed would make a client repeat a refresh that has in fact used up its token. So each
 * transaction writes its number into its writer's row of postern_commit, and the writer looks there
 * once the database is back. pg_xact_status() would not do: after a crash or a failover, another
 * transaction may have been given the same id.
 */
#include "store/postgres/connection.h"

#include "core/crypto/random.h"

#include <poll.h>

#define BEGIN_PATIENCE_MS 3000
#define RECONNECT_PAUSE_MS 200
#define LOOK_UP_MS 30000

static void roll_back(struct database *database)
{
    const struct connection *connection = database->connection;
    enum failure failure = database->failure;
    database->failure = FAILURE_NONE;
    if (connection->in_transaction)
        sql_changes(database, "ROLLBACK", NULL);
    database->failure = failure;
}

/* The number is "pstn". The schema's take_write_lock() repeats it. */
static void try_to_begin(struct database *database)
{
    struct connection *connection = database->connection;
    int64_t patience_ms = connection->patience_ms;
    connection->patience_ms = BEGIN_PATIENCE_MS;
    if (connection->handle || connection_open(database)) {
        sql_run(database, "BEGIN", NULL);
        sql_first(database, "SELECT pg_advisory_xact_lock(1886614638)", NULL);
    }
    if (database->failure)
        roll_back(database);
    connection->patience_ms = patience_ms;
}

void transaction_begin(struct database *database)
{
    const struct connection *connection = database->connection;
    bool was_connected = connection->handle;
    try_to_begin(database);
    if (was_connected && !connection->handle) {
        database->failure = FAILURE_NONE;
        try_to_begin(database);
    }
    if (connection->handle)
        return;
    database->failure = FAILURE_BUSY;
    poll(NULL, 0, RECONNECT_PAUSE_MS);
}

/*
 * Once we hold the lock, the transaction in doubt has ended. This one writes, so that its commit
 * waits until the earlier one is on a synchronous standby too.
 */
static bool was_committed(struct database *database)
{
    const struct connection *connection = database->connection;
    database->failure = FAILURE_NONE;
    transaction_begin(database);
    bool found = sql_changes(
        database, "UPDATE postern_commit SET at = unixepoch() WHERE writer = ?1 AND number = ?2",
        SQL_VALUES(sql_integer(connection->writer_id), sql_integer(connection->commits)));
    sql_changes(database, "COMMIT", NULL);
    if (database->failure)
        roll_back(database);
    return found;
}

static void look_up_outcome(struct database *database)
{
    log_warning(database->log, "database: a commit got no answer (%s); looking it up",
                database->reason.message);
    for (int64_t until = clock_monotonic_ms() + LOOK_UP_MS; clock_monotonic_ms() < until;) {
        bool committed = was_committed(database);
        if (database->failure) {
            poll(NULL, 0, RECONNECT_PAUSE_MS);
            continue;
        }
        if (!committed)
            database_fail(database, FAILURE_ERROR, "the commit did not take place");
        return;
    }
    database->failure = FAILURE_IN_DOUBT;
    error_set(&database->reason, "it is not known whether the commit took place: %s",
              database->reason.message);
}

void transaction_commit(struct database *database)
{
    struct connection *connection = database->connection;
    if (!connection->commits++) {
        connection->writer_id = random_serial();
        sql_run(database, "DELETE FROM postern_commit WHERE at < unixepoch() - 86400", NULL);
    }
    sql_run(database,
            "INSERT INTO postern_commit (writer, number, at) VALUES (?1, ?2, unixepoch())"
            " ON CONFLICT (writer) DO UPDATE SET number = ?2, at = unixepoch()",
            SQL_VALUES(sql_integer(connection->writer_id), sql_integer(connection->commits)));
    if (database->failure)
        return;
    sql_changes(database, "COMMIT", NULL);
    if (!connection->handle)
        look_up_outcome(database);
}
