/* The rows that the cache holds, within a limit on their number and age. Private to mcp/rows/. */
#pragma once

#include "mcp/rows/entry.h"

struct kept_rows {
    struct map by_key;
    struct list entries; /* the oldest first */
};

/* NULL if there is none. It may be of an earlier generation. */
struct entry *kept_rows_find(const struct kept_rows *rows, struct slice key);

/* Takes a reference, unless the row is held already in a later generation. */
void kept_rows_add(struct kept_rows *rows, struct entry *entry);

void kept_rows_remove(struct kept_rows *rows, struct slice key);
void kept_rows_remove_old(struct kept_rows *rows, uint64_t now);
void kept_rows_clear(struct kept_rows *rows);
