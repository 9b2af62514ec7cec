/* Opens a site's store: SQLite in the data directory, or the PostgreSQL database at a URL. */
#pragma once

#include "store/store.h"

/*
 * With a `database`, the first call makes the directory's mac.key and, if asked, its vault.key. A
 * directory with another mac.key is refused. NULL on failure.
 */
struct store *storage_open(const char *directory, const char *database, bool makes_vault_key,
                           const struct clock *clock, const struct log *log, struct error *error);

/*
 * storage_open() would make a database in a mistyped directory. An empty PostgreSQL database
 * counts, since somebody has created it.
 */
bool storage_exists(const char *directory, const char *database, struct error *error);

/* Makes the directory's vault.key, unless it has one. */
bool storage_make_vault_key(const char *directory, struct error *error);
