/* The answer to one query, shared by the cache and by those who use it. Private to mcp/rows/. */
#pragma once

#include "mcp/rows/reading.h"

/* While `job` runs, a worker has `arena`, `result` and `row`. */
struct entry {
    struct arena arena; /* holds this structure too */
    size_t references;
    struct slice key;
    struct query query;
    enum store_result result;
    void *row;

    struct row_cache *cache;
    struct job job;
    bool is_read;
    _Atomic bool is_unwanted;
    int64_t generation; /* of the cache, before the row was read */
    uint64_t asked_at;  /* loop time */

    struct reading *reading; /* for which it was fetched; NULL once that has ended */
    struct link in_reading;
    struct link in_cache;
};

/* Replaces the contents of `key` with bytes that no other query has. */
struct slice query_key(const struct query *query, struct buffer *key);

/* Has one reference, a copy of the query, and STORE_BUSY as its result. */
struct entry *entry_new(const struct query *query, struct slice key);
void entry_release(struct entry *entry);

/* As reading_get(). */
enum store_result entry_give(struct entry *entry, struct arena *arena, void *row);
