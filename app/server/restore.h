/*
 * Puts a backup in the place of a data directory's database and keys. The backup is unpacked
 * beside them and opened as `serve` would open it before anything moves, and what it replaces is
 * set aside, never deleted.
 */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct restoration {
    const char *file;
    const char *directory;
    const char *database; /* the URL of PostgreSQL, or NULL */
    bool revoke_all;
    const struct clock *clock;
    const struct log *log;

    bool may_have_changed; /* the database, even if the restore then failed */
    const char *set_aside; /* the directory that now holds the old files; NULL if there were none */
    bool has_own_vault_key; /* the site kept that key outside the data directory */
    const char *public_url; /* at which the backup's grants hold; NULL if it was never served */
};

/* PostgreSQL is replaced first, and the directory's files after it. */
bool restore_backup(struct restoration *restoration, struct arena *arena, struct error *error);
