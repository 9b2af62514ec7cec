/*
 * The cache counts its generations itself, since a restored database may repeat an epoch. A new
 * generation outdates every row at once, and the rows then leave with age.
 *
 * One round, a read of the epoch, runs at a time. It starts as the loop's turn ends, so that it
 * serves all the requests of that turn, or else at the next heartbeat.
 */
#include "mcp/rows/reading.h"

#include "core/base/address.h"
#include "mcp/rows/entry.h"
#include "store/oauth/access.h"
#include "store/threads.h"

#include <assert.h>
#include <stdlib.h>

#define HEARTBEAT_MS 250
#define WAIT_MS 3000
#define FAILOVER_MS 60000
#define ROWS_MAX 8192
#define ROW_AGE_MAX_MS 60000

struct row_cache {
    const struct mcp_environment *environment;
    struct map by_key;
    struct list entries; /* the oldest first */
    struct buffer key;

    int64_t epoch;
    int64_t generation;
    uint64_t unanswered_since; /* when the first round began that has not been answered, or 0 */
    bool has_failed;           /* the last round did */
    bool stopped;

    struct job round; /* while it runs, a worker has the next two */
    int64_t epoch_read;
    enum store_result result;
    bool is_in_round;

    /* Of the readings that wait. */
    struct list this_round;
    struct list next_round;
    struct list fetching;

    uv_prepare_t end_of_turn;
    uv_timer_t heartbeat;
};

static uint64_t now_of(const struct row_cache *cache)
{
    return uv_now(cache->environment->loop);
}

static struct reading *reading_of(struct link *link)
{
    return CONTAINER_OF(link, struct reading, link);
}

static void wait_in(struct list *list, struct reading *reading)
{
    if (!reading->waiting_since)
        reading->waiting_since = uv_now(reading->environment->loop);
    list_remove(&reading->link);
    list_append(list, &reading->link);
}

static void wake(struct reading *reading)
{
    list_remove(&reading->link);
    if (reading->ready)
        reading->ready(reading);
}

static void read_epoch(struct job *job)
{
    struct row_cache *cache = CONTAINER_OF(job, struct row_cache, round);
    store_take_reserved_reader(cache->environment->store);
    cache->result = store_access_epoch(cache->environment->store, &cache->epoch_read);
}

static void take_epoch(struct row_cache *cache)
{
    bool is_answered = cache->result == STORE_OK;
    if (is_answered && (cache->has_failed || cache->epoch_read != cache->epoch)) {
        cache->epoch = cache->epoch_read;
        cache->generation++;
    }
    if (is_answered)
        cache->unanswered_since = 0;
    cache->has_failed = !is_answered;
}

static void start_round(uv_prepare_t *end_of_turn);

static void ask_for_round(struct row_cache *cache)
{
    if (!cache->stopped)
        uv_prepare_start(&cache->end_of_turn, start_round);
}

static void round_ended(struct job *job)
{
    struct row_cache *cache = CONTAINER_OF(job, struct row_cache, round);
    cache->is_in_round = false;
    take_epoch(cache);
    while (cache->this_round.first) {
        struct reading *reading = reading_of(cache->this_round.first);
        if (cache->has_failed && reading->outlasts_failover) {
            wait_in(&cache->next_round, reading);
            continue;
        }
        reading->has_failed = cache->has_failed;
        if (!reading->generation)
            reading->generation = cache->generation;
        wake(reading);
    }
}

/* While a round runs, the handle stays active, and so starts the next as soon as it may. */
static void start_round(uv_prepare_t *end_of_turn)
{
    struct row_cache *cache = CONTAINER_OF(end_of_turn, struct row_cache, end_of_turn);
    if (cache->is_in_round)
        return;
    uv_prepare_stop(end_of_turn);
    if (!cache->unanswered_since)
        cache->unanswered_since = now_of(cache);
    cache->is_in_round = workers_submit(cache->environment->workers, LANE_EPOCH, &cache->round);
    while (cache->is_in_round && cache->next_round.first)
        wait_in(&cache->this_round, reading_of(cache->next_round.first));
}

static bool is_silent_for(const struct row_cache *cache, uint64_t duration_ms)
{
    return cache->unanswered_since && now_of(cache) - cache->unanswered_since >= duration_ms;
}

bool row_cache_is_current(const struct row_cache *cache)
{
    return !cache->has_failed && !is_silent_for(cache, WAIT_MS);
}

static bool is_overdue(const struct row_cache *cache, const struct reading *reading)
{
    uint64_t waited_ms = now_of(cache) - reading->waiting_since;
    if (reading->outlasts_failover)
        return waited_ms >= FAILOVER_MS || is_silent_for(cache, FAILOVER_MS);
    return waited_ms >= WAIT_MS;
}

/* They are gathered first, because one's `ready` may end another. */
static void fail_overdue(struct row_cache *cache)
{
    struct list *waiting[] = {&cache->this_round, &cache->next_round, &cache->fetching};
    struct list overdue = {0};
    for (size_t i = 0; i < COUNT_OF(waiting); i++) {
        LIST_EACH (link, waiting[i]) {
            if (cache->stopped || is_overdue(cache, reading_of(link))) {
                reading_of(link)->has_failed = true;
                wait_in(&overdue, reading_of(link));
            }
        }
    }
    while (overdue.first)
        wake(reading_of(overdue.first));
}

static void evict(struct row_cache *cache, struct entry *entry)
{
    if (!entry)
        return;
    map_remove(&cache->by_key, entry->key);
    list_remove(&entry->in_cache);
    entry_release(entry);
}

static void evict_oldest(struct row_cache *cache)
{
    while (cache->entries.first) {
        struct entry *entry = CONTAINER_OF(cache->entries.first, struct entry, in_cache);
        if (!cache->stopped && cache->entries.count <= ROWS_MAX &&
            now_of(cache) - entry->asked_at < ROW_AGE_MAX_MS)
            return;
        evict(cache, entry);
    }
}

static void keep(struct row_cache *cache, struct entry *entry)
{
    struct entry *former = map_get(&cache->by_key, entry->key);
    if (former && former->generation > entry->generation)
        return;
    evict(cache, former);
    entry->references++;
    map_put(&cache->by_key, entry->key, entry);
    list_append(&cache->entries, &entry->in_cache);
    evict_oldest(cache);
}

void row_cache_forget(struct row_cache *cache, const struct query *query)
{
    if (cache)
        evict(cache, map_get(&cache->by_key, query_key(query, &cache->key)));
}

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
        wait_in(&cache->next_round, reading);
    else
        wake(reading);
}

static void row_read(struct job *job)
{
    struct entry *entry = CONTAINER_OF(job, struct entry, job);
    entry->is_read = true;
    if (entry->result == STORE_OK && entry->query.follows_epoch)
        keep(entry->cache, entry);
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
    struct row_cache *cache = reading->environment->row_cache;
    entry->cache = cache;
    entry->generation = cache->generation;
    entry->asked_at = now_of(cache);
    entry->job = (struct job){.work = read_row, .done = row_read};
    entry->job.sender = sender_of(reading, &entry->arena, was_cached);
    if (!workers_submit(cache->environment->workers, LANE_GATE, &entry->job)) {
        entry_release(entry);
        if (reading->outlasts_failover && !reading_is_waiting(reading))
            wait_in(&cache->next_round, reading);
        return;
    }
    entry->references++;
    entry->reading = reading;
    map_put(&reading->fetched, entry->key, entry);
    list_append(&reading->entries, &entry->in_reading);
    reading->fetching++;
    wait_in(&cache->fetching, reading);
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
    wait_in(&cache->next_round, reading);
    ask_for_round(cache);
    return false;
}

enum store_result reading_get(struct reading *reading, struct arena *arena,
                              const struct query *query, void *row)
{
    struct row_cache *cache = reading->environment->row_cache;
    if (!cache)
        return query->read(reading->environment->store, arena, query, row);
    if (!knows_epoch(cache, reading))
        return STORE_BUSY;
    struct slice key = query_key(query, &cache->key);
    struct entry *own = map_get(&reading->fetched, key);
    if (own)
        return own->is_read ? entry_give(own, arena, row) : STORE_BUSY;
    struct entry *cached = map_get(&cache->by_key, key);
    if (cached && cached->generation >= reading->generation)
        return entry_give(cached, arena, row);
    fetch(reading, entry_new(query, key), cached != NULL);
    return STORE_BUSY;
}

enum store_result reading_epoch(struct reading *reading, int64_t *epoch)
{
    struct row_cache *cache = reading->environment->row_cache;
    if (!cache)
        return store_access_epoch(reading->environment->store, epoch);
    if (!knows_epoch(cache, reading))
        return STORE_BUSY;
    *epoch = reading->generation;
    return STORE_OK;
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

static void beat(uv_timer_t *heartbeat)
{
    struct row_cache *cache = CONTAINER_OF(heartbeat, struct row_cache, heartbeat);
    ask_for_round(cache);
    fail_overdue(cache);
    evict_oldest(cache);
}

struct row_cache *row_cache_new(const struct mcp_environment *environment)
{
    struct row_cache *cache = memory_new(sizeof *cache);
    cache->environment = environment;
    cache->generation = 1;
    cache->round = (struct job){.work = read_epoch, .done = round_ended};
    read_epoch(&cache->round);
    take_epoch(cache);
    uv_prepare_init(environment->loop, &cache->end_of_turn);
    uv_timer_init(environment->loop, &cache->heartbeat);
    uv_timer_start(&cache->heartbeat, beat, HEARTBEAT_MS, HEARTBEAT_MS);
    return cache;
}

void row_cache_stop(struct row_cache *cache)
{
    cache->stopped = true;
    uv_prepare_stop(&cache->end_of_turn);
    uv_timer_stop(&cache->heartbeat);
    fail_overdue(cache);
    evict_oldest(cache);
}

static void heartbeat_closed(uv_handle_t *heartbeat)
{
    free(CONTAINER_OF(heartbeat, struct row_cache, heartbeat));
}

static void end_of_turn_closed(uv_handle_t *end_of_turn)
{
    struct row_cache *cache = CONTAINER_OF(end_of_turn, struct row_cache, end_of_turn);
    uv_close((uv_handle_t *)&cache->heartbeat, heartbeat_closed);
}

void row_cache_free(struct row_cache *cache)
{
    assert(cache->stopped && !cache->is_in_round && cache->entries.count == 0);
    buffer_free(&cache->key);
    uv_close((uv_handle_t *)&cache->end_of_turn, end_of_turn_closed);
}
