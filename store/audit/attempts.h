/* The latest failed attempts to connect. The table is bounded in rows and in bytes. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

/* No member is NULL. Text is stored shortened, and safe for a terminal. */
struct failed_attempt {
    const char *step;
    int64_t status;
    const char *code;
    const char *problem;
    const char *peer;
    const char *agent;

    int64_t at;    /* set by the store: when it last happened */
    int64_t times; /* and how often it was recorded */
};

struct failed_attempts {
    const struct failed_attempt *items; /* the latest first */
    size_t count;
};

/* Queued. A repeat is counted in its row, and a step's rows push out none of another step. */
void store_note_attempt_later(struct store *store, const struct failed_attempt *attempt);

/* The latest few of each step. */
enum store_result store_list_attempts(struct store *store, struct arena *arena,
                                      struct failed_attempts *attempts);
