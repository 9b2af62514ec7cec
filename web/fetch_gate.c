/*
 * A burst of requests for a quick host should all succeed, so a request whose share is taken
 * waits its turn. But waiting holds a thread too, so it lasts only while the fetches ahead are
 * young: once one has proved slow, requests behind it are turned away at once.
 */
#include "web/fetch_gate.h"

#include "core/base/clock.h"
#include "core/base/rate_counter.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FETCHES_PER_HOST 4
#define FETCHES_PER_REQUESTER 6
#define FETCHES_OF_STRANGERS 48 /* of the 64 threads of the lane */
#define FAILURES_LOGGED_PER_MINUTE 60
#define PATIENCE_MS 500

struct fetch_gate {
    pthread_mutex_t lock;
    pthread_cond_t left;
    struct rate_counter failures;
    struct list visits; /* oldest first; no longer than the lane has threads */
};

struct visit {
    const char *origin;
    const char *requester; /* a holder, or else a network */
    bool is_strangers;     /* and to a host of the stranger's choosing */
    int64_t started_ms;
    struct link link;
};

struct fetch_gate *fetch_gate_new(void)
{
    struct fetch_gate *gate = memory_new(sizeof *gate);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&gate->left, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&gate->lock, NULL);
    return gate;
}

void fetch_gate_free(struct fetch_gate *gate)
{
    if (!gate)
        return;
    pthread_cond_destroy(&gate->left);
    pthread_mutex_destroy(&gate->lock);
    free(gate);
}

/* The fetch that takes the last place open to `visit`, or NULL if there is room. */
static const struct visit *obstacle(const struct fetch_gate *gate, const struct visit *visit)
{
    size_t of_host = 0;
    size_t of_requester = 0;
    size_t of_strangers = 0;
    LIST_EACH (link, &gate->visits) {
        const struct visit *other = CONTAINER_OF(link, struct visit, link);
        of_host += text_equal(other->origin, visit->origin);
        of_requester += text_equal(other->requester, visit->requester);
        of_strangers += other->is_strangers && visit->is_strangers;
        if (of_host == FETCHES_PER_HOST || of_requester == FETCHES_PER_REQUESTER ||
            of_strangers == FETCHES_OF_STRANGERS)
            return other;
    }
    return NULL;
}

static bool enter(struct fetch_gate *gate, struct visit *visit)
{
    pthread_mutex_lock(&gate->lock);
    const struct visit *ahead;
    while ((ahead = obstacle(gate, visit)) &&
           clock_monotonic_ms() < ahead->started_ms + PATIENCE_MS) {
        int64_t until_ms = ahead->started_ms + PATIENCE_MS;
        struct timespec until = {until_ms / 1000, until_ms % 1000 * 1000000};
        pthread_cond_timedwait(&gate->left, &gate->lock, &until);
    }
    if (!ahead) {
        visit->started_ms = clock_monotonic_ms();
        list_append(&gate->visits, &visit->link);
    }
    pthread_mutex_unlock(&gate->lock);
    return !ahead;
}

static void leave(struct fetch_gate *gate, struct visit *visit)
{
    pthread_mutex_lock(&gate->lock);
    list_remove(&visit->link);
    pthread_cond_broadcast(&gate->left);
    pthread_mutex_unlock(&gate->lock);
}

static bool send_for(struct fetch_gate *gate, const struct http_request *request,
                     const char *requester, const struct fetch_request *fetch,
                     struct fetched *fetched)
{
    struct url parsed;
    if (!url_parse(request->arena, fetch->url, &parsed)) {
        *fetched = (struct fetched){.problem = "it is not a well-formed URL"};
        return true;
    }
    struct visit visit = {
        .origin = url_origin(request->arena, &parsed),
        .requester = requester ? requester : address_network(request->arena, &request->peer),
        .is_strangers = !requester && !fetch->is_operators,
    };
    if (!enter(gate, &visit)) {
        *fetched = (struct fetched){.problem = "too many fetches are waiting on slow hosts"};
        return false;
    }
    *fetched = fetch_json(request->arena, fetch);
    leave(gate, &visit);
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
