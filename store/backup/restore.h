/* The store's part in a restore. */
#pragma once

#include "store/backup/backup.h"

/*
 * Checks a backup, and writes its database and keys into the empty `directory`. The file "-" is
 * standard input.
 */
bool store_unpack_backup(const char *file, const char *directory, const struct log *log,
                         struct error *error);

/*
 * Replaces all that the PostgreSQL database of `target` holds with the SQLite one in the directory
 * `stage`, or changes nothing. What it held, if anything, is first backed up to `old_file`.
 * It fails while any other postern uses the database. A failure with `may_be_replaced` set means
 * that the outcome of the commit is unknown.
 */
bool store_fill_postgres(const struct backup_source *target, const char *stage,
                         const char *old_file, bool *may_be_replaced, struct error *error);

/*
 * Audits the restoration, and ends the links that set passwords. With `revoke_all`, every grant,
 * code and browser session is revoked too.
 */
enum store_result store_note_restored(struct store *store, bool revoke_all);
