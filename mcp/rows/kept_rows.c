#include "mcp/rows/kept_rows.h"

#define ROWS_MAX 8192
#define ROW_AGE_MAX_MS 60000

static struct entry *oldest(const struct kept_rows *rows)
{
    return CONTAINER_OF(rows->entries.first, struct entry, in_cache);
}

static void evict(struct kept_rows *rows, struct entry *entry)
{
    map_remove(&rows->by_key, entry->key);
    list_remove(&entry->in_cache);
    entry_release(entry);
}

struct entry *kept_rows_find(const struct kept_rows *rows, struct slice key)
{
    return map_get(&rows->by_key, key);
}

void kept_rows_add(struct kept_rows *rows, struct entry *entry)
{
    struct entry *former = kept_rows_find(rows, entry->key);
    if (former && former->generation > entry->generation)
        return;
    if (former || rows->entries.count == ROWS_MAX)
        evict(rows, former ? former : oldest(rows));
    entry->references++;
    map_put(&rows->by_key, entry->key, entry);
    list_append(&rows->entries, &entry->in_cache);
}

void kept_rows_remove(struct kept_rows *rows, struct slice key)
{
    struct entry *entry = kept_rows_find(rows, key);
    if (entry)
        evict(rows, entry);
}

void kept_rows_remove_old(struct kept_rows *rows, uint64_t now)
{
    while (rows->entries.first && now - oldest(rows)->asked_at >= ROW_AGE_MAX_MS)
        evict(rows, oldest(rows));
}

void kept_rows_clear(struct kept_rows *rows)
{
    while (rows->entries.first)
        evict(rows, oldest(rows));
}
