/*
 * Memory that lives as long as one request, call or snapshot, and is wiped and released in one
 * step. A zeroed arena is ready. One thread uses it at a time.
 */
#pragma once

#include "core/base/slice.h"

#include <jansson.h>

struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
};

/* For one of many that hold little: its first block has only this many bytes. */
struct arena arena_small(size_t bytes);

/* Zeroed, and aligned for any type. */
void *arena_new(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_array(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));

/* NUL-terminated copies. What is absent or NULL stays so. */
struct slice arena_slice(struct arena *arena, struct slice bytes);
char *arena_text(struct arena *arena, struct slice bytes);
char *arena_string(struct arena *arena, const char *text);

/* For messages and paths; never for HTML, SQL or JSON. */
char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* Calls `release(object)` when the arena is freed, latest first. */
void arena_defer(struct arena *arena, void (*release)(void *), void *object);

/* Gives the arena the caller's reference to `value`, which may be NULL, and returns it. */
json_t *arena_json(struct arena *arena, json_t *value);

/* Leaves the arena ready for use again. */
void arena_free(struct arena *arena);
