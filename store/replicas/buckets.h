/* The sign-in throttle's counts, for replicas to share. PostgreSQL only. */
#pragma once

#include "store/store.h"

#include <stddef.h>

#define BUCKETS_MAX 4

/* The buckets that one attempt counts in. The caller's few ids are what bounds the table. */
struct buckets {
    size_t count;
    int64_t ids[BUCKETS_MAX];
    int64_t empty_at[BUCKETS_MAX]; /* 0 for one that was never used */
};

/* Fills in `empty_at`. */
enum store_result store_read_buckets(struct store *store, struct buckets *buckets);

/* Reads them, and stores what `change` makes of them if it returns true, in one write. */
enum store_result store_change_buckets(struct store *store, struct buckets *buckets,
                                       bool (*change)(struct buckets *buckets));
