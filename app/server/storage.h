/* Opens a site's store: SQLite in the data directory, or the PostgreSQL database at a URL. */
#pragma once

#include "store/store.h"

/*
 * With a `database`, the first call makes the directory's key files, and a directory with other
 * keys is refused. NULL on failure.
 */
struct store *storage_open(const char *directory, const char *database, const struct clock *clock,
                           const struct log *log, struct error *error);

/* store_exists() for either. An empty PostgreSQL database counts, since somebody has created it. */
bool storage_exists(const char *directory, const char *database, struct error *error);

/* Makes the directory's vault.key, unless it has one. */
bool storage_make_vault_key(const char *directory, struct error *error);
