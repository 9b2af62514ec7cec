#include "mcp/rows/reading.h"

#include "core/base/address.h"
#include "mcp/rows/cache.h"
#include "store/oauth/access.h"

static void leave_reading(struct entry *entry)
{
    map_remove(&entry->reading->fetched, entry->key);
    list_remove(&entry->in_reading);
    entry->reading = NULL;
    entry->is_unwanted = true;
    entry_release(entry);
}

static void read_row(struct job *job)
{
    struct entry *entry = CONTAINER_OF(job, struct entry, job);
    struct store *store = entry->cache->environment->store;
    if (!entry->is_unwanted)
        entry->result = entry->query.read(store, &entry->arena, &entry->query, entry->row);
}

/* A reading that outlasts a failover asks for a lost row again, after the next round. */
static void give_to_reading(struct reading *reading, struct entry *entry)
{
    struct row_cache *cache = entry->cache;
    if (store_is_unavailable(entry->result) && reading->outlasts_failover) {
        leave_reading(entry);
        reading->lost_a_row = true;
    }
    if (--reading->fetching > 0 || reading->has_failed)
        return;
    bool lost_a_row = reading->lost_a_row;
    reading->lost_a_row = false;
    if (lost_a_row)
        reading_wait_in(reading, &cache->next_round);
    else
        reading_wake(reading);
}

static void offer_to_cache(struct entry *entry)
{
    if (entry->result == STORE_OK && entry->query.follows_epoch)
        kept_rows_add(&entry->cache->rows, entry);
}

static enum store_result read_on_the_spot(struct entry *entry, struct arena *arena, void *row)
{
    read_row(&entry->job);
    offer_to_cache(entry);
    enum store_result result = entry_give(entry, arena, row);
    entry_release(entry);
    return result;
}

static void row_read(struct job *job)
{
    struct entry *entry = CONTAINER_OF(job, struct entry, job);
    entry->is_read = true;
    offer_to_cache(entry);
    if (entry->reading)
        give_to_reading(entry->reading, entry);
    entry_release(entry);
}

/* A token that was good a moment ago does not queue behind those that anyone can make up. */
static struct sender sender_of(const struct reading *reading, struct arena *arena, bool was_cached)
{
    if (reading->subject || !reading->peer)
        return (struct sender){.name = arena_string(arena, reading->subject)};
    const char *network = address_network(arena, reading->peer);
    return was_cached ? (struct sender){.name = arena_format(arena, "known at %s", network)}
                      : (struct sender){network, .is_anonymous = true};
}

static void fetch(struct reading *reading, struct entry *entry, bool was_cached)
{
    struct row_cache *cache = entry->cache;
    entry->job = (struct job){.work = read_row, .done = row_read};
    entry->job.sender = sender_of(reading, &entry->arena, was_cached);
    if (!workers_submit(cache->environment->workers, LANE_GATE, &entry->job)) {
        entry_release(entry);
        if (reading->outlasts_failover && !reading_is_waiting(reading))
            reading_wait_in(reading, &cache->next_round);
        return;
    }
    entry->references++;
    entry->reading = reading;
    map_put(&reading->fetched, entry->key, entry);
    list_append(&reading->entries, &entry->in_reading);
    reading->fetching++;
    reading_wait_in(reading, &cache->fetching);
}

/* False if the reading has failed, or has yet to learn the epoch. */
static bool knows_epoch(struct row_cache *cache, struct reading *reading)
{
    if (reading->has_failed || cache->stopped)
        return false;
    if (reading->generation || reading_is_waiting(reading))
        return reading->generation != 0;
    if (reading->takes_last_epoch && row_cache_is_current(cache)) {
        reading->generation = cache->generation;
        return true;
    }
    reading_wait_in(reading, &cache->next_round);
    row_cache_ask_for_round(cache);
    return false;
}

/* NULL if the reading goes straight to the store. */
static struct row_cache *cache_of(const struct reading *reading)
{
    struct row_cache *cache = reading->environment->row_cache;
    return cache && (cache->is_remote || reading->shares_epoch) ? cache : NULL;
}

enum store_result reading_get(struct reading *reading, struct arena *arena,
                              const struct query *query, void *row)
{
    struct row_cache *cache = cache_of(reading);
    if (!cache)
        return query->read(reading->environment->store, arena, query, row);
    if (!knows_epoch(cache, reading))
        return STORE_BUSY;
    struct slice key = query_key(query, &cache->key);
    struct entry *own = map_get(&reading->fetched, key);
    if (own)
        return own->is_read ? entry_give(own, arena, row) : STORE_BUSY;
    struct entry *cached = kept_rows_find(&cache->rows, key);
    if (cached && cached->generation >= reading->generation)
        return entry_give(cached, arena, row);

    struct entry *entry = entry_new(query, key);
    entry->cache = cache;
    entry->generation = cache->generation;
    entry->asked_at = uv_now(cache->environment->loop);
    if (!cache->is_remote)
        return read_on_the_spot(entry, arena, row);
    fetch(reading, entry, cached != NULL);
    return STORE_BUSY;
}

enum store_result reading_epoch(struct reading *reading, int64_t *epoch)
{
    struct row_cache *cache = cache_of(reading);
    if (!cache)
        return store_access_epoch(reading->environment->store, epoch);
    if (!knows_epoch(cache, reading))
        return STORE_BUSY;
    *epoch = reading->generation;
    return STORE_OK;
}

bool reading_awaits_epoch(struct reading *reading)
{
    struct row_cache *cache = cache_of(reading);
    return cache && !knows_epoch(cache, reading) && reading_is_waiting(reading);
}

bool reading_is_waiting(const struct reading *reading)
{
    return reading->link.list != NULL;
}

void reading_end(struct reading *reading)
{
    LIST_EACH (link, &reading->entries)
        leave_reading(CONTAINER_OF(link, struct entry, in_reading));
    list_remove(&reading->link);
    reading->generation = 0;
    reading->fetching = 0;
    reading->lost_a_row = reading->has_failed = false;
    reading->waiting_since = 0;
}
