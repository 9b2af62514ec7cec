#include "mcp/rows/cache.h"

#include "store/oauth/access.h"
#include "store/threads.h"

#include <assert.h>
#include <stdlib.h>

#define HEARTBEAT_MS 250
#define LOCAL_HEARTBEAT_MS 10000 /* which only removes old rows */
#define WAIT_MS 3000
#define FAILOVER_MS 60000

static uint64_t now_of(const struct row_cache *cache)
{
    return uv_now(cache->environment->loop);
}

static struct reading *reading_of(struct link *link)
{
    return CONTAINER_OF(link, struct reading, link);
}

void reading_wait_in(struct reading *reading, struct list *list)
{
    if (!reading->waiting_since)
        reading->waiting_since = uv_now(reading->environment->loop);
    list_remove(&reading->link);
    list_append(list, &reading->link);
}

void reading_wake(struct reading *reading)
{
    list_remove(&reading->link);
    if (reading->ready)
        reading->ready(reading);
}

static void read_epoch(struct job *job)
{
    struct row_cache *cache = CONTAINER_OF(job, struct row_cache, round);
    if (cache->is_remote)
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

void row_cache_ask_for_round(struct row_cache *cache)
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
            reading_wait_in(reading, &cache->next_round);
            continue;
        }
        reading->has_failed = cache->has_failed;
        if (!reading->generation)
            reading->generation = cache->generation;
        reading_wake(reading);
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
    if (cache->is_remote && !workers_submit(cache->environment->workers, LANE_EPOCH, &cache->round))
        return;
    cache->is_in_round = true;
    while (cache->next_round.first)
        reading_wait_in(reading_of(cache->next_round.first), &cache->this_round);
    if (!cache->is_remote) {
        read_epoch(&cache->round);
        round_ended(&cache->round);
    }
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
                reading_wait_in(reading_of(link), &overdue);
            }
        }
    }
    while (overdue.first)
        reading_wake(reading_of(overdue.first));
}

static void beat(uv_timer_t *heartbeat)
{
    struct row_cache *cache = CONTAINER_OF(heartbeat, struct row_cache, heartbeat);
    kept_rows_remove_old(&cache->rows, now_of(cache));
    if (!cache->is_remote)
        return;
    row_cache_ask_for_round(cache);
    fail_overdue(cache);
}

struct row_cache *row_cache_new(const struct mcp_environment *environment)
{
    struct row_cache *cache = memory_new(sizeof *cache);
    cache->environment = environment;
    cache->is_remote = store_is_remote(environment->store);
    cache->generation = 1;
    cache->round = (struct job){.work = read_epoch, .done = round_ended};
    read_epoch(&cache->round);
    take_epoch(cache);
    uv_prepare_init(environment->loop, &cache->end_of_turn);
    uv_timer_init(environment->loop, &cache->heartbeat);
    uint64_t period_ms = cache->is_remote ? HEARTBEAT_MS : LOCAL_HEARTBEAT_MS;
    uv_timer_start(&cache->heartbeat, beat, period_ms, period_ms);
    return cache;
}

void row_cache_forget(struct row_cache *cache, const struct query *query)
{
    kept_rows_remove(&cache->rows, query_key(query, &cache->key));
}

void row_cache_stop(struct row_cache *cache)
{
    cache->stopped = true;
    uv_prepare_stop(&cache->end_of_turn);
    uv_timer_stop(&cache->heartbeat);
    fail_overdue(cache);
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
    assert(cache->stopped && !cache->is_in_round);
    kept_rows_clear(&cache->rows);
    buffer_free(&cache->key);
    uv_close((uv_handle_t *)&cache->end_of_turn, end_of_turn_closed);
}
