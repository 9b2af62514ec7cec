#include "store/sqlite/checkpoint.h"

/* Checkpoints are 16 MB apart, since each copies out again every page that keeps changing. */
#define CHECKPOINT_PAGES 4000
#define WARNING_PAGES (2 * CHECKPOINT_PAGES)
#define PAGES_PER_MIB 256

/* A checkpoint stops at the oldest state that a reader still sees. The log grows from there. */
static int after_commit(void *context, sqlite3 *connection, const char *name, int pages)
{
    struct checkpoints *checkpoints = context;
    int copied = 0;
    if (pages < CHECKPOINT_PAGES ||
        sqlite3_wal_checkpoint_v2(connection, name, SQLITE_CHECKPOINT_PASSIVE, &pages, &copied) !=
            SQLITE_OK)
        return SQLITE_OK;

    int held_back = pages - copied;
    if (held_back < CHECKPOINT_PAGES) {
        if (checkpoints->warned_at)
            log_info(checkpoints->log, "database: the WAL has stopped growing");
        checkpoints->warned_at = 0;
    } else if (pages >= WARNING_PAGES && held_back / 2 >= checkpoints->warned_at) {
        log_warning(checkpoints->log,
                    "database: the WAL (postern.db-wal) has grown to %d MiB, and grows until a "
                    "long reader ends; is a transaction open in a sqlite3 shell?",
                    pages / PAGES_PER_MIB);
        checkpoints->warned_at = held_back;
    }
    return SQLITE_OK;
}

void checkpoints_start(struct checkpoints *checkpoints, struct database *database)
{
    *checkpoints = (struct checkpoints){.log = database->log};
    sqlite3_wal_hook(sqlite_of(database), after_commit, checkpoints);
}
