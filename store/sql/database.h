/*
 * One connection with its prepared statements, to either kind of database. Private to store/.
 * Operations use sql.h instead.
 */
#pragma once

#include "store/sql/driver.h"

/* How long a write waits for a lock that another process holds, or for a database that is away. */
#define DATABASE_BUSY_TIMEOUT_MS 5000

enum database_role {
    DATABASE_READER,
    DATABASE_WRITER,
};

enum failure {
    FAILURE_NONE,
    FAILURE_ERROR,
    FAILURE_BUSY,
    FAILURE_IN_DOUBT, /* a commit may have taken place or not */
    FAILURE_STOPPED,  /* by sql_stop_when() */
};

struct row {
    const char *sql;
    void *statement; /* the driver's */
    struct database *database;
    bool in_use;
    struct row *next_in_use;
};

struct database {
    const struct driver *driver;
    void *connection; /* the driver's */
    const struct clock *clock;
    const struct log *log;
    enum failure failure;     /* the first of the current operation */
    struct error reason;      /* of that failure */
    int64_t settled_at;       /* see settled_time.c */
    int64_t time_recorded_at; /* likewise; by the steady clock */
    struct row *in_use;
    struct row statements[512]; /* open addressing, by the address of the text */
    struct database *next_idle;
};

/* For a driver's own open function. */
struct database *database_new(const struct driver *driver, void *connection,
                              const struct clock *clock, const struct log *log);
void database_close(struct database *database);

/* Keeps only the first failure. Always false. */
bool database_fail(struct database *database, enum failure failure, const char *reason);

/*
 * Ends an operation that returned `result`: waits for its statements and resets them, logs and
 * clears its failure, and returns what the caller is to be told.
 */
enum store_result database_finish(struct database *database, enum store_result result);

/*
 * The same without the wait. If a statement that is still on its way fails, so does the next
 * operation, and the caller must undo both.
 */
enum store_result database_move_on(struct database *database, enum store_result result);
