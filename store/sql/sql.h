/*
 * How the files of store/ talk to the database. Private to store/.
 *
 * An operation is a function that is handed a connection. The first error on that connection
 * sticks: later statements do nothing and find no rows, the operation's own result is replaced
 * by STORE_FAILED or STORE_BUSY, and its writes are undone. So an operation reads straight
 * through, with no error check after each statement.
 *
 * Each statement must run on SQLite and on PostgreSQL. So a flag is compared with 0 or 1, "user" is
 * quoted, a subquery has a name, and ON CONFLICT DO UPDATE has a target. PostgreSQL's schema
 * supplies rowid, instr(), glob(), group_concat() and json_each(), and its driver reads LIKE and
 * INDEXED BY as SQLite means them.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/waker.h"
#include "core/crypto/digest.h"
#include "store/store.h"

struct database;
struct row;
struct write;

typedef enum store_result store_operation(struct database *database, void *context);

/* Runs the operation on the calling thread. Each statement sees one committed state. */
enum store_result store_read(struct store *store, store_operation *operation, void *context);

/*
 * store_read() for a search or a report, which may go through a whole table. Such reads get at most
 * half of the connections to a remote database, so that tokens are looked up meanwhile.
 */
enum store_result store_read_bulk(struct store *store, store_operation *operation, void *context);

/*
 * Runs the operation on the writer thread, atomically, and waits until it is durable. Its writes
 * are kept whatever it returns, unless that is STORE_FAILED: a refusal may revoke and audit.
 */
enum store_result store_write(struct store *store, store_operation *operation, void *context);

/*
 * store_write() for an operation whose length a user decides. Such writes are committed a few at a
 * time, and the others go in between, so that none waits for more than one long write.
 */
enum store_result store_write_bulk(struct store *store, store_operation *operation, void *context);

/*
 * store_write() without the wait, unless the writer is far behind. `waker` is called once the
 * result is final, and `context` and `arena` must last until then. The operation must be
 * repeatable: it may be undone and run again, so it reads nothing from its context that an earlier
 * run wrote there.
 */
struct write *store_write_begin(struct store *store, store_operation *operation, void *context,
                                struct arena *arena, struct waker waker);
enum store_result store_write_result(const struct write *write);

/*
 * Queues a repeatable operation and returns at once. It runs within a moment, and before any
 * store_write() that starts later. `context` lives in `arena`, which the store takes over and
 * leaves empty.
 */
void store_write_later(struct store *store, store_operation *operation, void *context,
                       struct arena *arena);

/*
 * store_write_later(), and a store_read() that sees every such write if the database can be
 * written. The read waits for the writer only while one of them is outstanding.
 */
void store_write_tracked(struct store *store, store_operation *operation, void *context,
                         struct arena *arena);
enum store_result store_read_tracked(struct store *store, store_operation *operation,
                                     void *context);

enum sql_type {
    SQL_TYPE_END,
    SQL_TYPE_TEXT,
    SQL_TYPE_BLOB,
    SQL_TYPE_INTEGER,
};

struct sql_value {
    enum sql_type type;
    struct slice bytes; /* borrowed until the statement ends; absent is NULL */
    int64_t integer;
};

struct sql_value sql_text(const char *text);
struct sql_value sql_slice(struct slice text);
struct sql_value sql_digest(const struct digest *digest);
struct sql_value sql_integer(int64_t integer);

/* The values of ?1, ?2 and so on. A statement with none takes NULL. */
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {.type = SQL_TYPE_END}})

/* `sql` must be a literal or a static array: its address is the key of the prepared statement. */

/* For a LIMIT that only an OFFSET calls for. */
#define SQL_NO_LIMIT "2147483647"

/* Runs a statement to its end. It costs no round trip, so its failure may show only later. */
void sql_run(struct database *database, const char *sql, const struct sql_value *values);

/* The same, but it waits, and returns the number of rows that the statement changed itself. */
int64_t sql_changes(struct database *database, const char *sql, const struct sql_value *values);

/* The first row, or NULL. It is valid until the same statement runs again or the operation ends. */
struct row *sql_first(struct database *database, const char *sql, const struct sql_value *values);
struct row *sql_next(struct row *row);

/* The first column of the first row, or 0 if there is none. */
int64_t sql_scalar(struct database *database, const char *sql, const struct sql_value *values);

/*
 * For a long read. From now until the operation ends, `should_stop` is asked every so often, and
 * the operation fails, with nothing logged, once it returns true.
 */
void sql_stop_when(struct database *database, int (*should_stop)(void *context), void *context);

/* For the little that differs by database, such as search. */
bool sql_is_postgres(const struct database *database);

/* The store's clock. */
int64_t sql_now(const struct database *database);
int64_t sql_now_ms(const struct database *database);

bool row_is_null(struct row *row, int column);
int64_t row_integer(struct row *row, int column);
struct digest row_digest(struct row *row, int column); /* zeroes unless it is 32 bytes */
char *row_text(struct row *row, int column, struct arena *arena);
struct slice row_slice(struct row *row, int column, struct arena *arena);

/* Adds a row to the audit log, as part of this operation. */
struct audit_event;
void sql_audit(struct database *database, const struct audit_event *event);
