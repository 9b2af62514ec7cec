/* What making a backup and unpacking one share. Private to store/backup/. */
#pragma once

#include "store/sql/database.h"

#define BACKUP_MARK "postern backup 1"
#define BACKUP_TRAILER_BYTES (sizeof BACKUP_MARK - 1 + sizeof(struct digest))

struct work {
    struct arena arena;
    const char *directory;
    const struct log *log;
    struct error *error;
};

const char *work_path(struct work *work, const char *name);

/* A name in a backup becomes a path, so only the exact names of key files are accepted. */
bool work_is_key_name(const char *name);

/* A database may be larger than memory. Absent on failure. */
struct slice work_map_file(struct work *work, const char *path);

/* Of SQLite. NULL on failure. */
struct database *work_open_database(struct work *work, const char *path);

/* Returns whether every statement succeeded. */
bool work_close_database(struct work *work, struct database *database, const char *action);
