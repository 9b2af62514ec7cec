/*
 * SQLite's catalogue gives the tables and columns, so a migration needs no change here. Triggers
 * are off at the target, since the rows that they would derive are copied too.
 */
#include "store/backup/transfer.h"

#include "core/base/embedded.h"
#include "core/base/text.h"
#include "store/mcp/note_index.h"
#include "store/postgres/postgres.h"
#include "store/replicas/roster.h"
#include "store/sqlite/driver.h"

#include <inttypes.h>

#define COLUMNS_MAX 32
#define ROWS_PER_FETCH 200

struct transfer {
    struct arena arena; /* holds the text of statements, so it outlasts their use */
    struct database *sqlite;
    struct database *postgres;
};

struct table {
    const char *name;
    const char *columns; /* quoted, and joined with commas */
    const char *insert;
    enum sql_type types[COLUMNS_MAX];
    int count;
    struct table *next;
};

static bool has_failed(const struct transfer *transfer)
{
    return transfer->sqlite->failure || transfer->postgres->failure;
}

static enum sql_type type_named(const char *name)
{
    if (text_equal(name, "INTEGER"))
        return SQL_TYPE_INTEGER;
    return text_equal(name, "BLOB") ? SQL_TYPE_BLOB : SQL_TYPE_TEXT;
}

/* PostgreSQL has a column for SQLite's rowid wherever the order of rows matters. */
static void describe_table(struct transfer *transfer, struct table *table)
{
    struct arena *arena = &transfer->arena;
    const char *names[COLUMNS_MAX];
    const char *parameters[COLUMNS_MAX];
    int64_t has_rowid = sql_scalar(
        transfer->postgres,
        "SELECT count(*) FROM pg_attribute WHERE attrelid = to_regclass(?1) AND attname = 'rowid'",
        SQL_VALUES(sql_text(table->name)));
    for (struct row *row =
             sql_first(transfer->sqlite,
                       "SELECT format('\"%w\"', name), type FROM pragma_table_info(?1)"
                       " UNION ALL SELECT 'rowid', 'INTEGER' WHERE ?2",
                       SQL_VALUES(sql_text(table->name), sql_integer(has_rowid)));
         row; row = sql_next(row)) {
        if (table->count == COLUMNS_MAX) {
            database_fail(transfer->sqlite, FAILURE_ERROR, "a table has too many columns");
            return;
        }
        int i = table->count++;
        names[i] = row_text(row, 0, arena);
        table->types[i] = type_named(row_text(row, 1, arena));
        parameters[i] = table->types[i] == SQL_TYPE_INTEGER
                            ? arena_format(arena, "CAST(?%d AS BIGINT)", i + 1)
                            : arena_format(arena, "?%d", i + 1);
    }
    size_t count = (size_t)table->count;
    table->columns = strings_join(arena, (struct strings){names, count}, ", ");
    table->insert =
        arena_format(arena, "INSERT INTO %s (%s) VALUES (%s)", table->name, table->columns,
                     strings_join(arena, (struct strings){parameters, count}, ", "));
}

/* A name goes into statements only once PostgreSQL has shown it to be a plain one of its own. */
static struct table *list_tables(struct transfer *transfer)
{
    struct table *tables = NULL;
    for (struct row *row = sql_first(transfer->sqlite,
                                     "SELECT name FROM pragma_table_list WHERE schema = 'main'"
                                     " AND type = 'table' AND name NOT GLOB 'sqlite_*'",
                                     NULL);
         row && !has_failed(transfer); row = sql_next(row)) {
        struct table *table = arena_new(&transfer->arena, sizeof *table);
        table->name = row_text(row, 0, &transfer->arena);
        if (sql_first(transfer->postgres,
                      "SELECT 1 FROM pg_tables WHERE quote_ident(tablename) = ?1"
                      " AND schemaname = (SELECT nspname FROM pg_namespace n JOIN pg_class c"
                      "  ON c.relnamespace = n.oid WHERE c.oid = 'postern_format'::regclass)",
                      SQL_VALUES(sql_text(table->name)))) {
            describe_table(transfer, table);
            table->next = tables;
            tables = table;
        } else if (!has_failed(transfer)) {
            log_warning(transfer->sqlite->log, "the table %s is not postern's, and is left out",
                        table->name);
        }
    }
    return tables;
}

/* An integer travels as text, which unlike sql_integer() can be NULL. */
static struct sql_value value_of(struct row *row, int column, enum sql_type type,
                                 struct arena *arena)
{
    struct sql_value value = {.type = type == SQL_TYPE_BLOB ? SQL_TYPE_BLOB : SQL_TYPE_TEXT};
    if (row_is_null(row, column))
        return value;
    value.bytes = type == SQL_TYPE_INTEGER
                      ? slice_of(arena_format(arena, "%" PRId64, row_integer(row, column)))
                      : row_slice(row, column, arena);
    return value;
}

/* Whether the query had any rows. */
static bool copy_rows(const struct table *table, struct database *source, const char *query,
                      struct database *target)
{
    struct row *row = sql_first(source, query, NULL);
    bool had_rows = row != NULL;
    for (; row && !target->failure; row = sql_next(row)) {
        struct arena arena = {0};
        struct sql_value values[COLUMNS_MAX + 1] = {0};
        for (int i = 0; i < table->count; i++)
            values[i] = value_of(row, i, table->types[i], &arena);
        sql_run(target, table->insert, values);
        arena_free(&arena);
    }
    return had_rows && !target->failure;
}

/* Note by note, so that no statement takes long. */
static void index_notes(struct transfer *transfer, struct database *target)
{
    for (struct row *row =
             sql_first(transfer->sqlite, "SELECT id, title, text FROM note_record", NULL);
         row && !target->failure; row = sql_next(row)) {
        struct arena arena = {0};
        sql_index_note(target, row_integer(row, 0), note_words(&arena, row_slice(row, 1, &arena)),
                       note_words(&arena, row_slice(row, 2, &arena)));
        arena_free(&arena);
    }
}

static bool conclude(struct transfer *transfer, struct error *error)
{
    struct database *failed = transfer->postgres->failure ? transfer->postgres : transfer->sqlite;
    bool done = !failed->failure ||
                error_set(error, "cannot copy the database: %s", failed->reason.message);
    arena_free(&transfer->arena);
    return done;
}

static void fetch_table(struct transfer *transfer, const struct table *table)
{
    struct arena *arena = &transfer->arena;
    const char *name = table->name;
    sql_run(transfer->sqlite, arena_format(arena, "DELETE FROM %s", name), NULL);
    sql_run(transfer->postgres,
            arena_format(arena, "DECLARE %s NO SCROLL CURSOR FOR SELECT %s FROM %s", name,
                         table->columns, name),
            NULL);
    const char *fetch = arena_format(arena, "FETCH %d FROM %s", ROWS_PER_FETCH, name);
    while (copy_rows(table, transfer->postgres, fetch, transfer->sqlite))
        continue;
}

/* The id of a row that was deleted is not given out again, in either database. */
static void fetch_last_id(struct transfer *transfer, const struct table *table)
{
    const struct sql_value *name = SQL_VALUES(sql_text(table->name));
    if (!sql_scalar(transfer->sqlite,
                    "SELECT instr(sql, 'AUTOINCREMENT') FROM sqlite_schema WHERE name = ?1", name))
        return;
    int64_t last =
        sql_scalar(transfer->postgres,
                   "SELECT pg_sequence_last_value(pg_get_serial_sequence(?1, 'id'))", name);
    sql_run(transfer->sqlite, "DELETE FROM sqlite_sequence WHERE name = ?1", name);
    sql_run(transfer->sqlite, "INSERT INTO sqlite_sequence (name, seq) VALUES (?1, ?2)",
            SQL_VALUES(sql_text(table->name), sql_integer(last)));
}

/*
 * A restore truncates each table, which then looks empty to an older snapshot. So it locks
 * postern_format, and the snapshot is taken only after a wait for that lock.
 */
bool transfer_from_postgres(struct database *postgres, struct database *sqlite, struct error *error)
{
    struct transfer transfer = {.sqlite = sqlite, .postgres = postgres};
    if (!transfer_postgres_format(postgres))
        database_fail(postgres, FAILURE_ERROR, "postern has never used it; is --database right?");
    sql_changes(postgres, "BEGIN ISOLATION LEVEL REPEATABLE READ", NULL);
    sql_changes(postgres, "LOCK TABLE postern_format IN ACCESS SHARE MODE", NULL);
    int64_t format = transfer_postgres_format(postgres);
    if (format > (int64_t)embedded_migrations.count)
        database_fail(postgres, FAILURE_ERROR,
                      "it was written by a newer postern; upgrade, or restore into an empty one");
    sql_run(sqlite, "PRAGMA journal_mode = OFF", NULL);
    sql_run(sqlite, "BEGIN", NULL);
    if (!has_failed(&transfer) && !sqlite_apply_migrations(sqlite, 0, (size_t)format, error))
        return false;
    sqlite3_db_config(sqlite_of(sqlite), SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    for (const struct table *table = list_tables(&transfer); table; table = table->next) {
        fetch_table(&transfer, table);
        fetch_last_id(&transfer, table);
    }
    index_notes(&transfer, sqlite);
    sql_run(sqlite, "COMMIT", NULL);
    return conclude(&transfer, error);
}

int64_t transfer_postgres_format(struct database *postgres)
{
    return sql_first(postgres, "SELECT 1 WHERE to_regclass('postern_format') IS NOT NULL", NULL)
               ? sql_scalar(postgres, "SELECT format FROM postern_format", NULL)
               : 0;
}

/* A sequence is never set back, since a failed transaction would not undo that. */
static void send_last_id(struct transfer *transfer, const struct table *table)
{
    struct arena *arena = &transfer->arena;
    const struct sql_value *name = SQL_VALUES(sql_text(table->name));
    struct row *identity = sql_first(
        transfer->postgres,
        "SELECT quote_ident(attname), pg_get_serial_sequence(?1, attname) FROM pg_attribute"
        " WHERE attrelid = to_regclass(?1) AND attidentity != ''",
        name);
    if (!identity)
        return;
    const char *greatest =
        arena_format(arena, "SELECT max(%s) FROM %s", row_text(identity, 0, arena), table->name);
    const char *sequence = row_text(identity, 1, arena);
    int64_t present = sql_scalar(transfer->sqlite, greatest, NULL);
    int64_t given =
        sql_scalar(transfer->sqlite, "SELECT seq FROM sqlite_sequence WHERE name = ?1", name);
    sql_first(transfer->postgres,
              "SELECT setval(id, greatest(1, ?2, ?3, pg_sequence_last_value(id)))"
              " FROM to_regclass(?1) AS id",
              SQL_VALUES(sql_text(sequence), sql_integer(present), sql_integer(given)));
}

static void send_table(struct transfer *transfer, const struct table *table)
{
    struct arena *arena = &transfer->arena;
    struct database *postgres = transfer->postgres;
    const char *name = table->name;
    sql_run(postgres, arena_format(arena, "ALTER TABLE %s DISABLE TRIGGER USER", name), NULL);
    sql_run(postgres, arena_format(arena, "TRUNCATE %s", name), NULL);
    copy_rows(table, transfer->sqlite,
              arena_format(arena, "SELECT %s FROM %s", table->columns, name), postgres);
    sql_run(postgres, arena_format(arena, "ALTER TABLE %s ENABLE TRIGGER USER", name), NULL);
    send_last_id(transfer, table);
}

/* The roster also knows of a replica whose connection is down for a moment. */
static bool check_no_replica(struct database *postgres, struct error *error)
{
    struct arena arena = {0};
    struct roster roster;
    sql_read_roster(postgres, &arena, &roster);
    bool is_unused =
        !roster.replicas || error_set(error,
                                      "the replica %s is serving from the database; stop every "
                                      "replica. One that was killed counts for half a minute more",
                                      roster.replicas->name);
    arena_free(&arena);
    return is_unused;
}

bool transfer_claim_postgres(struct database *postgres, struct error *error)
{
    if (transfer_postgres_format(postgres) && !check_no_replica(postgres, error))
        return false;
    bool had_failed = postgres->failure;
    sql_first(postgres, "SELECT pg_advisory_lock(" POSTGRES_PRESENCE_LOCK ")", NULL);
    if (!had_failed && postgres->failure == FAILURE_BUSY)
        return error_set(error, "another command, or postern stdio, is connected to the database; "
                                "end it first");
    return !postgres->failure ||
           error_set(error, "cannot use the PostgreSQL database: %s", postgres->reason.message);
}

/* The claim is made again, since begin() may have had to connect anew. */
bool transfer_to_postgres(struct database *sqlite, struct database *postgres, struct error *error)
{
    struct transfer transfer = {.sqlite = sqlite, .postgres = postgres};
    postgres->driver->begin(postgres);
    if (!transfer_claim_postgres(postgres, error))
        return false;
    sql_run(postgres, "SET LOCAL lock_timeout = '5s'", NULL);
    sql_run(postgres, "LOCK TABLE postern_format", NULL);
    for (const struct table *table = list_tables(&transfer); table; table = table->next)
        send_table(&transfer, table);
    sql_run(postgres, "TRUNCATE note_index, form_reply_record, vault_key_record", NULL);
    index_notes(&transfer, postgres);
    postgres->driver->wait(postgres);
    if (!has_failed(&transfer))
        postgres->driver->commit(postgres);
    return conclude(&transfer, error);
}
