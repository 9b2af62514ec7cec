/*
 * The database. The headers in accounts/, audit/, mcp/ and oauth/ offer its operations, and sql/
 * runs them on SQLite or PostgreSQL. No SQL leaves store/. Every function is safe on any thread.
 *
 * A read never waits for a writer, so the event loop may read, unless the store is remote. A write
 * returns once it is durable, and so belongs on a worker; the few that are queued instead say so.
 *
 * Strings in a result belong to the arena that the caller passed. Times are Unix seconds.
 */
#pragma once

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/log.h"

enum store_result {
    STORE_FAILED, /* the cause is in the log */
    STORE_BUSY,   /* another process held the write lock, or the database was away, for too long */
    STORE_NOT_FOUND,
    STORE_CONFLICT,
    STORE_OK,
};

struct store;

/*
 * Creates the directory and the database if need be, and migrates. NULL on failure. The calling
 * thread gets a connection that no other may take, so its reads work when descriptors have run out.
 */
struct store *store_open(const char *directory, const struct clock *clock, const struct log *log,
                         struct error *error);

#define STORE_URL_EXAMPLE "postgresql://postern@db.example.com/postern"

/* Whether the text has the scheme of a PostgreSQL URL. */
bool store_is_database_url(const char *text);

/* store_open() for PostgreSQL. The URL may hold a password, so no message may quote it. */
struct store *store_connect(const char *url, const struct clock *clock, const struct log *log,
                            struct error *error);

/* Whether it is PostgreSQL: reads then wait on the network, and other replicas share it. */
bool store_is_remote(const struct store *store);

/* Commits what is queued. No other thread may be using the store. */
void store_close(struct store *store);

/*
 * For a write that has been in its caller's own queue since `since_ms`, by clock_monotonic_ms():
 * whether it would have got STORE_BUSY by now, had it been waiting in the store's.
 */
bool store_is_locked_out(const struct store *store, int64_t since_ms);

/* Whether the result says that the database could not answer, rather than what it answered. */
bool store_is_unavailable(enum store_result result);
