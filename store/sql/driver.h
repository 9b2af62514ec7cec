/*
 * What differs between SQLite and PostgreSQL. Private to store/. A function that fails says so
 * with database_fail().
 */
#pragma once

#include "store/sql/sql.h"

struct driver {
    bool is_remote;
    void (*close)(struct database *database);

    /*
     * Starts the statement afresh, preparing it on first use. Unless its rows are wanted, it is
     * also run to its end: now, or at the latest by the next wait().
     */
    void (*start)(struct row *row, const struct sql_value *values, bool wants_rows);
    bool (*step)(struct row *row);       /* false after the last row */
    int64_t (*changes)(struct row *row); /* once step() has returned false */
    void (*reset)(struct row *row);
    void (*wait)(struct database *database);
    void (*stop_when)(struct database *database, int (*should_stop)(void *context), void *context);
    void (*forget_cache)(struct database *database); /* after a failure; may be NULL */

    bool (*is_null)(struct row *row, int column);
    int64_t (*integer)(struct row *row, int column);
    struct slice (*bytes)(struct row *row, int column); /* valid until the next call */

    /*
     * Opens a transaction that holds the write lock. After a short wait for the lock, or for the
     * database, it fails with FAILURE_BUSY, and may be tried again.
     */
    void (*begin)(struct database *database);
    void (*commit)(struct database *database);
    bool (*is_in_transaction)(struct database *database);
};
