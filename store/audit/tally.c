#include "store/audit/tally.h"

#include "core/base/arena.h"
#include "core/base/list.h"
#include "core/base/map.h"
#include "core/base/rate_counter.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#define ROWS_PER_MINUTE 1000
#define COUNTING_SECONDS 30

/* Events are our own constants and users have accounts, so the number of tallies is bounded. */
struct tally {
    struct link link;
    struct arena arena;
    struct audit_event kind; /* its event and user */
    struct rate_counter rows;
    int64_t counted;
    int64_t counting_since;
};

struct tallies {
    const struct clock *clock;
    pthread_mutex_t mutex;
    struct map by_kind;
    struct list all;
};

struct tallies *tallies_new(const struct clock *clock)
{
    struct tallies *tallies = memory_new(sizeof *tallies);
    tallies->clock = clock;
    pthread_mutex_init(&tallies->mutex, NULL);
    return tallies;
}

void tallies_free(struct tallies *tallies)
{
    for (struct link *link; (link = list_shift(&tallies->all));) {
        struct tally *tally = CONTAINER_OF(link, struct tally, link);
        arena_free(&tally->arena);
        free(tally);
    }
    map_free(&tallies->by_kind);
    pthread_mutex_destroy(&tallies->mutex);
    free(tallies);
}

static struct tally *tally_of(struct tallies *tallies, const struct audit_event *event)
{
    struct arena arena = {0};
    struct slice key =
        slice_of(arena_format(&arena, "%s %s", event->event, event->user ? event->user : ""));
    struct tally *tally = map_get(&tallies->by_kind, key);
    if (!tally) {
        tally = memory_new(sizeof *tally);
        tally->kind.event = arena_string(&tally->arena, event->event);
        tally->kind.user = arena_string(&tally->arena, event->user);
        map_put(&tallies->by_kind, key, tally);
        list_append(&tallies->all, &tally->link);
    }
    arena_free(&arena);
    return tally;
}

bool tallies_allow_row(struct tallies *tallies, const struct audit_event *event)
{
    struct slice name = slice_of(event->event);
    if (!slice_ends_with(name, ".refused") && !slice_ends_with(name, ".failed"))
        return true;
    int64_t now = clock_seconds(tallies->clock);
    pthread_mutex_lock(&tallies->mutex);
    struct tally *tally = tally_of(tallies, event);
    bool gets_row = rate_counter_add(&tally->rows, now) <= ROWS_PER_MINUTE;
    if (!gets_row && tally->counted++ == 0)
        tally->counting_since = now;
    pthread_mutex_unlock(&tallies->mutex);
    return gets_row;
}

void tallies_drain(struct tallies *tallies, bool all,
                   void (*record)(struct store *store, const struct audit_event *event),
                   struct store *store)
{
    int64_t now = clock_seconds(tallies->clock);
    struct arena arena = {0};
    pthread_mutex_lock(&tallies->mutex);
    LIST_EACH (link, &tallies->all) {
        struct tally *tally = CONTAINER_OF(link, struct tally, link);
        if (tally->counted == 0 || (!all && llabs(now - tally->counting_since) < COUNTING_SECONDS))
            continue;
        struct audit_event summary = tally->kind;
        summary.detail =
            arena_format(&arena, "%" PRId64 " more, too many to record one by one", tally->counted);
        record(store, &summary);
        tally->counted = 0;
    }
    pthread_mutex_unlock(&tallies->mutex);
    arena_free(&arena);
}
