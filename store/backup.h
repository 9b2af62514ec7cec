/*
 * A backup is one file: a copy of the database with one more table, which holds the key files,
 * followed by a mark and the SHA-256 of all that comes before the mark. SQLite ignores what follows
 * its last page, so the sqlite3 shell can read a backup as it is. A backup of PostgreSQL is
 * such a file too.
 */
#pragma once

#include "store/store.h"

/* Whether the directory has a database. store_open() would make one in a mistyped directory. */
bool store_exists(const char *directory, struct error *error);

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

/*
 * Checks a backup, and writes its database and keys into the empty `directory`. The file "-" is
 * standard input.
 */
bool store_unpack_backup(const char *file, const char *directory, const struct log *log,
                         struct error *error);

/*
 * Replaces all that the PostgreSQL database of `target` holds with the SQLite one in the directory
 * `stage`, or changes nothing. What it held, if anything, is first backed up to `old_file`.
 */
bool store_fill_postgres(const struct backup_source *target, const char *stage,
                         const char *old_file, struct error *error);

/*
 * Audits the restoration, and ends the links that set passwords. With `revoke_all`, every grant,
 * code and browser session is revoked too.
 */
enum store_result store_note_restored(struct store *store, bool revoke_all);
