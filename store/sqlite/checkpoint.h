/* Keeps the write-ahead log short, and warns when a reader prevents that. Private to store/. */
#pragma once

#include "store/sqlite/driver.h"

struct checkpoints {
    const struct log *log;
    int warned_at; /* the pages held back at the last warning, or 0 */
};

/* Replaces SQLite's automatic checkpoints. `checkpoints` must outlive the connection. */
void checkpoints_start(struct checkpoints *checkpoints, struct database *database);
