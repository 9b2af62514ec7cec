/* The driver for SQLite. Private to store/. */
#pragma once

#include "store/sql/database.h"

#include <sqlite3.h>

struct database *sqlite_open(const char *path, enum database_role role, const struct clock *clock,
                             const struct log *log, struct error *error);

/* Brings the schema up to date, or leaves it as it was. */
bool sqlite_migrate(struct database *database, const char *path, struct error *error);

/* Takes the schema from one format to a later one, in the caller's transaction. */
bool sqlite_apply_migrations(struct database *database, size_t from, size_t to,
                             struct error *error);

/* Shortens the wait for the lock, since the writer tries again, and takes over the checkpoints. */
void sqlite_prepare_for_writer(struct database *database);

sqlite3 *sqlite_of(const struct database *database);

/* Sets `error` to the cause of the failure that SQLite just returned. Always false. */
bool sqlite_explain(const struct database *database, int status, struct error *error);
