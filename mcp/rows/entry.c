#include "mcp/rows/entry.h"

#include <string.h>

#define BYTES_OF(value) ((struct slice){(const char *)&(value), sizeof(value)})

struct slice query_key(const struct query *query, struct buffer *key)
{
    uintptr_t service = (uintptr_t)query->service;
    buffer_clear(key);
    buffer_append(key, BYTES_OF(query->read));
    buffer_append(key, BYTES_OF(query->digest));
    buffer_append(key, BYTES_OF(query->number));
    buffer_append(key, BYTES_OF(service));
    for (size_t i = 0; i < COUNT_OF(query->texts); i++) {
        buffer_append_byte(key, query->texts[i] ? '+' : '-');
        if (query->texts[i])
            buffer_append(key, (struct slice){query->texts[i], strlen(query->texts[i]) + 1});
    }
    return buffer_slice(key);
}

struct entry *entry_new(const struct query *query, struct slice key)
{
    struct arena arena = {0};
    struct entry *entry = arena_new(&arena, sizeof *entry);
    entry->references = 1;
    entry->key = arena_slice(&arena, key);
    entry->query = *query;
    for (size_t i = 0; i < COUNT_OF(query->texts); i++)
        entry->query.texts[i] = arena_string(&arena, query->texts[i]);
    if (query->policy)
        policy_retain(query->policy);
    entry->result = STORE_BUSY;
    entry->row = query->row_size ? arena_new(&arena, query->row_size) : NULL;
    entry->arena = arena;
    return entry;
}

void entry_release(struct entry *entry)
{
    if (--entry->references > 0)
        return;
    struct arena arena = entry->arena;
    if (entry->query.policy)
        policy_release(entry->query.policy);
    arena_free(&arena);
}

static void release_with_arena(void *entry)
{
    entry_release(entry);
}

enum store_result entry_give(struct entry *entry, struct arena *arena, void *row)
{
    if (entry->row)
        memcpy(row, entry->row, entry->query.row_size);
    if (arena) {
        entry->references++;
        arena_defer(arena, release_with_arena, entry);
    }
    return entry->result;
}
