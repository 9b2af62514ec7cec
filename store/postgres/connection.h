/*
 * A libpq connection in pipeline mode: statements are sent without a wait, and their results are
 * collected together. No wait is unbounded. Private to store/postgres/.
 */
#pragma once

#include "store/sql/database.h"

#include <libpq-fe.h>

/* How many commands may be on their way before their results are collected. */
#define PENDING_MAX 512

/* The numbers of PostgreSQL's types, which libpq's header does not give. */
#define TYPE_BYTEA 17
#define TYPE_BIGINT 20
#define TYPE_TEXT 25

/* What `struct row` holds for this driver. */
struct statement {
    unsigned prepared_on; /* the `generation` that knows it, or 0 */
    PGresult *result;
    int position; /* of the current row in `result` */
};

struct pending {
    struct statement *statement; /* NULL if the result is not wanted */
    bool prepares;
};

/* What `struct database` holds for this driver. */
struct connection {
    char *url;
    enum database_role role;
    PGconn *handle;      /* NULL while there is no connection */
    unsigned generation; /* counts the connections made */
    bool in_transaction; /* as of the last results */
    int64_t patience_ms; /* for each collection of results */
    struct pending pending[PENDING_MAX];
    size_t pending_count;
    int (*should_stop)(void *context);
    void *stop_context;
    struct arena texts; /* unescaped for the current operation */
    int64_t writer_id;  /* see transaction.c */
    int64_t commits;    /* likewise */
};

bool connection_check_url(const char *url, struct error *error);

/* These three fail with database_fail(). If the connection is lost, `handle` is NULL. */
bool connection_open(struct database *database);
void connection_send(struct row *row, const struct sql_value *values);
void connection_collect(struct database *database);

void connection_drop(struct connection *connection);

/* The driver's begin() and commit(), in transaction.c. */
void transaction_begin(struct database *database);
void transaction_commit(struct database *database);
