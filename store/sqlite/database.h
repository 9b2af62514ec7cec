/*
 * One SQLite connection with its prepared statements. Private to store/. Operations use sql.h
 * instead.
 */
#pragma once

#include "store/sqlite/sql.h"

#include <sqlite3.h>

/* How long a writer waits for a lock that another process holds. */
#define DATABASE_BUSY_TIMEOUT_MS 5000

struct row {
    const char *sql;
    sqlite3_stmt *statement;
    struct database *database;
    bool in_use;
    struct row *next_in_use;
};

struct database {
    sqlite3 *connection;
    const struct clock *clock;
    const struct log *log;
    int failure;              /* the first error of the current operation, or SQLITE_OK */
    struct error reason;      /* of that failure */
    int64_t time_recorded_at; /* by the steady clock; see settled_time.c */
    struct row *in_use;
    struct row statements[512]; /* open addressing, by the address of the text */
    struct database *next_idle;
};

enum database_role {
    DATABASE_READER,
    DATABASE_WRITER,
};

struct database *database_open(const char *path, enum database_role role, const struct clock *clock,
                               const struct log *log, struct error *error);
void database_close(struct database *database);

/*
 * Ends an operation that returned `result`: resets its statements, logs and clears its failure,
 * and returns what the caller is to be told.
 */
enum store_result database_finish(struct database *database, enum store_result result);

/* Sets `error` to the cause of the failure that SQLite just returned. Always false. */
bool database_explain(const struct database *database, int status, struct error *error);
