/*
 * postern_format holds the format, which is numbered as SQLite's. A file of migrations/postgres/ is
 * named for the format that it belongs to. All that are missing run in one transaction, under the
 * write lock, so replicas that start together take turns.
 */
#include "store/postgres/postgres.h"

#include "core/base/embedded.h"
#include "store/postgres/connection.h"

#include <stdlib.h>

#define LOCK_WAIT_MS 60000
#define MIGRATION_PATIENCE_MS 600000

extern const struct embedded_files embedded_postgres_migrations;

/* Whether the schema is older than ours. */
static bool is_behind(struct database *database, int64_t *format)
{
    bool exists = sql_first(database,
                            "SELECT 1 FROM pg_tables WHERE tablename = 'postern_format'"
                            " AND schemaname = ANY (current_schemas(false))",
                            NULL);
    *format = exists ? sql_scalar(database, "SELECT format FROM postern_format", NULL) : 0;
    if (*format > (int64_t)embedded_migrations.count) {
        struct error error;
        error_set(&error,
                  "it was written by a newer postern (format %lld; this one reads up to %zu). "
                  "Upgrade postern, or restore a backup",
                  (long long)*format, embedded_migrations.count);
        database_fail(database, FAILURE_ERROR, error.message);
    }
    return !database->failure && *format < (int64_t)embedded_migrations.count;
}

static void take_lock(struct database *database)
{
    int64_t until = clock_monotonic_ms() + LOCK_WAIT_MS;
    do {
        database->failure = FAILURE_NONE;
        transaction_begin(database);
    } while (database->failure == FAILURE_BUSY && clock_monotonic_ms() < until);
}

/* A pipeline takes one statement at a time, so the script travels as a value. */
static void run_script(struct database *database, const char *script)
{
    sql_run(database, "SELECT set_config('postern.script', ?1, true)",
            SQL_VALUES(sql_text(script)));
    sql_run(database, "DO $$ BEGIN EXECUTE current_setting('postern.script'); END $$", NULL);
}

/* The functions keep this search_path, so the views work in psql whatever its own is. */
static void apply_missing(struct database *database, int64_t format)
{
    sql_run(database,
            "SELECT set_config('lock_timeout', '30s', true),"
            " set_config('search_path', quote_ident(current_schema()), true)",
            NULL);
    for (size_t i = 0; i < embedded_postgres_migrations.count; i++) {
        const struct embedded_file *migration = &embedded_postgres_migrations.items[i];
        if (strtoll(migration->name, NULL, 10) > format)
            run_script(database, migration->text);
    }
    sql_run(database, "UPDATE postern_format SET format = ?1",
            SQL_VALUES(sql_integer((int64_t)embedded_migrations.count)));
}

bool postgres_migrate(struct database *database, struct error *error)
{
    struct connection *connection = database->connection;
    int64_t patience_ms = connection->patience_ms;
    int64_t format = 0;
    if (is_behind(database, &format)) {
        take_lock(database);
        connection->patience_ms = MIGRATION_PATIENCE_MS;
        if (is_behind(database, &format))
            apply_missing(database, format);
        sql_changes(database, "COMMIT", NULL);
        connection->patience_ms = patience_ms;
    }
    if (database->failure)
        return error_set(error, "cannot use the PostgreSQL database: %s", database->reason.message);
    database_finish(database, STORE_OK);
    return true;
}
