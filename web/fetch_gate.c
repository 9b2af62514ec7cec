/*
 * A burst of requests for a quick host should all succeed, so a request that is over a limit waits
 * its turn. But waiting holds a thread too. So once a fetch ahead of it has taken SLOW_FETCH_MS, a
 * request is refused at once.
 */
#include "web/fetch_gate.h"

#include "core/base/clock.h"
#include "core/base/rate_counter.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FETCHES_PER_HOST 4
#define FETCHES_PER_REQUESTER 6
#define FETCHES_UNAUTHENTICATED 48 /* of the 64 threads of the lane */
#define FAILURES_LOGGED_PER_MINUTE 60
#define SLOW_FETCH_MS 500
#define NO_ROUTE_BYTES 512

struct fetch_gate {
    pthread_mutex_t lock;
    pthread_cond_t slot_freed;
    struct rate_counter failures;
    char no_route[NO_ROUTE_BYTES]; /* empty if the last fetch reached its host */
    struct list active;            /* oldest first; no longer than the lane has threads */
};

struct active_fetch {
    const char *origin;
    const char *requester;   /* a user's or client's id, or else a network */
    bool is_unauthenticated; /* and to a host that the requester chose */
    int64_t started_ms;
    struct link link;
};

struct fetch_gate *fetch_gate_new(void)
{
    struct fetch_gate *gate = memory_new(sizeof *gate);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&gate->slot_freed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&gate->lock, NULL);
    return gate;
}

void fetch_gate_free(struct fetch_gate *gate)
{
    if (!gate)
        return;
    assert(gate->active.count == 0);
    pthread_cond_destroy(&gate->slot_freed);
    pthread_mutex_destroy(&gate->lock);
    free(gate);
}

/* The fetch that takes the last place open to `entry`, or NULL if there is room. */
static const struct active_fetch *blocking_fetch(const struct fetch_gate *gate,
                                                 const struct active_fetch *entry)
{
    size_t of_host = 0;
    size_t of_requester = 0;
    size_t of_unauthenticated = 0;
    LIST_EACH (link, &gate->active) {
        const struct active_fetch *other = CONTAINER_OF(link, struct active_fetch, link);
        of_host += text_equal(other->origin, entry->origin);
        of_requester += text_equal(other->requester, entry->requester);
        of_unauthenticated += other->is_unauthenticated && entry->is_unauthenticated;
        if (of_host == FETCHES_PER_HOST || of_requester == FETCHES_PER_REQUESTER ||
            of_unauthenticated == FETCHES_UNAUTHENTICATED)
            return other;
    }
    return NULL;
}

static bool acquire_slot(struct fetch_gate *gate, struct active_fetch *entry)
{
    pthread_mutex_lock(&gate->lock);
    const struct active_fetch *ahead;
    while ((ahead = blocking_fetch(gate, entry)) &&
           clock_monotonic_ms() < ahead->started_ms + SLOW_FETCH_MS) {
        int64_t until_ms = ahead->started_ms + SLOW_FETCH_MS;
        struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
        pthread_cond_timedwait(&gate->slot_freed, &gate->lock, &until);
    }
    if (!ahead) {
        entry->started_ms = clock_monotonic_ms();
        list_append(&gate->active, &entry->link);
    }
    pthread_mutex_unlock(&gate->lock);
    return !ahead;
}

static void release_slot(struct fetch_gate *gate, struct active_fetch *entry)
{
    pthread_mutex_lock(&gate->lock);
    list_remove(&entry->link);
    pthread_cond_broadcast(&gate->slot_freed);
    pthread_mutex_unlock(&gate->lock);
}

static void note_route(struct fetch_gate *gate, const char *origin, const char *no_route)
{
    pthread_mutex_lock(&gate->lock);
    gate->no_route[0] = '\0';
    if (no_route)
        snprintf(gate->no_route, sizeof gate->no_route, "%.100s: %s", origin, no_route);
    pthread_mutex_unlock(&gate->lock);
}

const char *fetch_gate_no_route(struct fetch_gate *gate, struct arena *arena)
{
    pthread_mutex_lock(&gate->lock);
    const char *no_route = gate->no_route[0] ? arena_string(arena, gate->no_route) : NULL;
    pthread_mutex_unlock(&gate->lock);
    return no_route;
}

static bool send_for(struct fetch_gate *gate, const struct http_request *request,
                     const char *requester, const struct fetch_request *fetch,
                     struct fetched *fetched)
{
    assert(request->lane == LANE_OUTBOUND);
    struct url parsed;
    if (!url_parse(request->arena, fetch->url, &parsed)) {
        *fetched = (struct fetched){.problem = "it is not a well-formed URL"};
        return true;
    }
    struct active_fetch entry = {
        .origin = url_origin(request->arena, &parsed),
        .requester = requester ? requester : address_network(request->arena, &request->peer),
        .is_unauthenticated = !requester && !fetch->is_trusted_host,
    };
    if (!acquire_slot(gate, &entry)) {
        *fetched = (struct fetched){.problem = "too many fetches are waiting on slow hosts"};
        return false;
    }
    *fetched = fetch_json(request->arena, fetch);
    release_slot(gate, &entry);
    if (!fetch->is_trusted_host)
        note_route(gate, entry.origin, fetched->no_route);
    return true;
}

bool fetch_gate_send(struct fetch_gate *gate, const struct http_request *request,
                     const struct fetch_request *fetch, struct fetched *fetched)
{
    return send_for(gate, request, NULL, fetch, fetched);
}

bool fetch_gate_get(struct fetch_gate *gate, const struct http_request *request, const char *url,
                    struct fetched *fetched)
{
    struct fetch_request get = {.url = url, .outbound = &request->policy->outbound};
    return send_for(gate, request, request->requester, &get, fetched);
}

bool fetch_gate_may_log(struct fetch_gate *gate, const struct log *log)
{
    pthread_mutex_lock(&gate->lock);
    int64_t number = rate_counter_add(&gate->failures, clock_monotonic_ms() / 1000);
    pthread_mutex_unlock(&gate->lock);
    if (number == FAILURES_LOGGED_PER_MINUTE + 1)
        log_warning(log, "too many fetches fail; the rest of this minute's are not logged");
    return number <= FAILURES_LOGGED_PER_MINUTE;
}
