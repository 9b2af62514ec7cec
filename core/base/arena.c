#include "core/base/arena.h"

#include "core/base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * A block small enough for glibc's bins of one exact size. Under AddressSanitizer each object
 * gets a block of its own, so that an overrun is seen.
 */
#ifdef MEMORY_IS_SANITIZED
#define BLOCK_BYTES 1
#else
#define BLOCK_BYTES 960
#endif

/* Most formatted text fits, and so is formatted only once. */
#define FORMAT_GUESS 80

struct arena_block {
    struct arena_block *next;
    size_t size;
    size_t used;
    alignas(max_align_t) char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *);
    void *object;
};

static struct arena_block *add_block(struct arena *arena, size_t size)
{
    bool oversized = size > BLOCK_BYTES;
    struct arena_block *block =
        memory_check(size <= SIZE_MAX / 2 ? malloc(sizeof *block + size) : NULL);
    /* An oversized object goes behind the first block, whose free space stays in use. */
    struct arena_block **place = oversized && arena->blocks ? &arena->blocks->next : &arena->blocks;
    *block = (struct arena_block){.next = *place, .size = size};
    *place = block;
    return block;
}

struct arena arena_small(size_t bytes)
{
    struct arena arena = {0};
    add_block(&arena, bytes < BLOCK_BYTES ? bytes : BLOCK_BYTES);
    return arena;
}

static char *take(struct arena *arena, size_t size, size_t alignment)
{
    struct arena_block *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || start > block->size || size > block->size - start) {
        block = add_block(arena, size > BLOCK_BYTES ? size : BLOCK_BYTES);
        start = 0;
    }
    block->used = start + size;
    return block->bytes + start;
}

void *arena_new(struct arena *arena, size_t size)
{
    return memset(take(arena, size, alignof(max_align_t)), 0, size);
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? memory_check(NULL)
                                                       : arena_new(arena, total);
}

char *arena_text(struct arena *arena, struct slice bytes)
{
    if (!bytes.data)
        return NULL;
    char *copy = take(arena, bytes.length + 1, 1);
    memcpy(copy, bytes.data, bytes.length);
    copy[bytes.length] = '\0';
    return copy;
}

struct slice arena_slice(struct arena *arena, struct slice bytes)
{
    return (struct slice){arena_text(arena, bytes), bytes.length};
}

char *arena_string(struct arena *arena, const char *text)
{
    return arena_text(arena, slice_of(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = take(arena, FORMAT_GUESS, 1);
    int length = vsnprintf(text, FORMAT_GUESS, format, arguments);
    va_end(arguments);
    if (length < 0)
        text[0] = '\0';
    if (length < FORMAT_GUESS)
        return text;
    va_start(arguments, format);
    text = take(arena, (size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(struct arena *arena, void (*release)(void *), void *object)
{
    struct arena_cleanup *cleanup = arena_new(arena, sizeof *cleanup);
    *cleanup = (struct arena_cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
}

static void release_json(void *value)
{
    json_decref(value);
}

json_t *arena_json(struct arena *arena, json_t *value)
{
    if (value)
        arena_defer(arena, release_json, value);
    return value;
}

void arena_free(struct arena *arena)
{
    /* The arena may be a member of an object that lives in it. */
    struct arena doomed = *arena;
    *arena = (struct arena){0};
    for (struct arena_cleanup *cleanup = doomed.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->object);
    while (doomed.blocks) {
        struct arena_block *block = doomed.blocks;
        doomed.blocks = block->next;
        explicit_bzero(block->bytes, block->used);
        free(block);
    }
}
