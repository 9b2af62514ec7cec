/*
 * A backup is one file: a copy of the database with one more table, which holds the key files,
 * followed by a mark and the SHA-256 of all that comes before the mark. SQLite ignores what follows
 * its last page, so the sqlite3 shell can read a backup as it is. A backup of PostgreSQL is
 * such a file too.
 */
#pragma once

#include "store/store.h"

struct backup_source {
    const char *directory;
    const char *database; /* the URL of PostgreSQL, or NULL */
    bool takes_any_keys;  /* even if that database was used with others than the directory's */
    const struct log *log;
};

/*
 * Creates `file` with mode 0600, whole and durable or not at all, and never over another file. It
 * holds one committed state. Writers do not wait for it, and the database is not migrated.
 */
bool store_back_up(const struct backup_source *source, const char *file, struct error *error);

/* The same bytes, prepared in the directory and then written to `descriptor`. */
bool store_back_up_to(const struct backup_source *source, int descriptor, struct error *error);
