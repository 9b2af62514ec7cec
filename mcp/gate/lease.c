#include "mcp/gate/lease.h"

#include "core/policy/scope.h"
#include "store/oauth/access.h"

#include <assert.h>
#include <stdlib.h>

#define TICK_MS 500

/* Look-ups in one turn of the loop, so that checking every stream does not stall the calls. */
#define CHECKS_PER_TURN 256

/* How often a call that has outlasted its token marks its grant as used, which the sweep heeds. */
#define TOUCH_SECONDS 60

struct leases {
    const struct mcp_environment *environment;
    const struct policy *policy;
    uv_timer_t timer;
    struct list due;     /* to be checked */
    struct list batch;   /* being checked, with `reading` */
    struct list settled; /* valid at `epoch` under `policy` */
    struct reading reading;
    bool has_batch;
    int64_t epoch;
    int64_t first_check; /* no settled lease is due before this */
};

static void tick(uv_timer_t *timer);

static void rows_arrived(struct reading *reading)
{
    uv_timer_start(&CONTAINER_OF(reading, struct leases, reading)->timer, tick, 0, 0);
}

struct leases *leases_new(const struct mcp_environment *environment)
{
    struct leases *leases = memory_new(sizeof *leases);
    leases->environment = environment;
    leases->reading = (struct reading){
        .environment = environment,
        .ready = rows_arrived,
        .subject = "the leases", /* so that no other sweep delays a revocation */
        .takes_last_epoch = true,
        .outlasts_failover = true,
    };
    uv_timer_init(environment->loop, &leases->timer);
    return leases;
}

static void mark_all_due(struct leases *leases)
{
    for (struct link *link; (link = list_shift(&leases->settled));)
        list_append(&leases->due, link);
}

static void mark_expired_due(struct leases *leases)
{
    int64_t now = clock_seconds(leases->environment->clock);
    if (now < leases->first_check)
        return;
    leases->first_check = INT64_MAX;
    LIST_EACH (link, &leases->settled) {
        int64_t check_at = CONTAINER_OF(link, struct lease, link)->check_at;
        if (check_at <= now) {
            list_remove(link);
            list_append(&leases->due, link);
        } else if (check_at < leases->first_check) {
            leases->first_check = check_at;
        }
    }
}

static bool same_backend(const struct service *a, const struct service *b)
{
    return a == b || text_equal(a->backend.fingerprint, b->backend.fingerprint);
}

static bool rests_on_grant(const struct leases *leases, const struct lease *lease)
{
    return lease->at_expiry != AT_EXPIRY_END &&
           clock_seconds(leases->environment->clock) >= lease->auth->expires_at;
}

static enum verdict check_grant(struct reading *reading, struct arena *arena, struct lease *lease,
                                struct auth_context *now)
{
    const struct mcp_environment *environment = reading->environment;
    enum verdict verdict = auth_context_check_grant(reading, arena, lease->auth, now);
    if (verdict != VERDICT_VALID)
        return verdict;
    int64_t seconds = clock_seconds(environment->clock);
    if (lease->at_expiry == AT_EXPIRY_FOLLOW_GRANT)
        return now->expires_at > seconds ? VERDICT_VALID : VERDICT_EXPIRED;
    if (seconds - now->last_used_at >= TOUCH_SECONDS)
        store_touch_grant_later(environment->store, now->grant_id);
    now->expires_at = seconds + TOUCH_SECONDS;
    return VERDICT_VALID;
}

enum verdict lease_check(struct leases *leases, struct reading *reading, struct arena *arena,
                         struct lease *lease, struct auth_context *now)
{
    const struct auth_context *earlier = lease->auth;
    enum verdict verdict = auth_context_check_again(reading, arena, leases->policy, earlier, now);
    if ((verdict == VERDICT_EXPIRED || verdict == VERDICT_UNKNOWN) && rests_on_grant(leases, lease))
        return check_grant(reading, arena, lease, now);
    /* An open call never gains a scope from a later policy. */
    if (verdict == VERDICT_VALID && lease->at_expiry == AT_EXPIRY_FINISH && earlier->has_token)
        now->held &= scope_parse(now->service, scope_names(arena, earlier->service, earlier->held));
    return verdict;
}

/* The reason is NULL if the lease may go on. `verdict` is that of its token, if it came to that. */
static struct ending reason_to_end(struct leases *leases, struct arena *arena, struct lease *lease,
                                   enum verdict *verdict)
{
    const struct service *service =
        policy_service_named(leases->policy, lease->auth->service->name);
    /* A call finishes on a backend that was replaced. A stream has to move to the new one. */
    bool is_call = lease->at_expiry == AT_EXPIRY_FINISH;
    if (!service || !(is_call || same_backend(service, lease->auth->service)))
        return (struct ending){"the service was reconfigured", true};

    struct auth_context now;
    *verdict = lease_check(leases, &leases->reading, arena, lease, &now);
    if (*verdict != VERDICT_VALID)
        return (struct ending){verdict_reason(*verdict), false};
    if (lease->allows && !lease->allows(lease, &now))
        return (struct ending){"the policy no longer allows this request", false};
    lease->check_at = now.expires_at;
    return (struct ending){0};
}

/* Those whose rows have yet to come stay in the batch. */
static void check_batch(struct leases *leases)
{
    struct arena arena = {0};
    for (size_t left = leases->batch.count; left > 0 && leases->batch.first; left--) {
        struct lease *lease = CONTAINER_OF(list_shift(&leases->batch), struct lease, link);
        enum verdict verdict = VERDICT_VALID;
        struct ending ending = reason_to_end(leases, &arena, lease, &verdict);
        if (verdict == VERDICT_UNAVAILABLE && reading_is_waiting(&leases->reading)) {
            list_append(&leases->batch, &lease->link);
        } else if (ending.reason) {
            lease->end(lease, ending);
        } else {
            list_append(&leases->settled, &lease->link);
            if (lease->check_at < leases->first_check)
                leases->first_check = lease->check_at;
        }
    }
    arena_free(&arena);
}

/* False while the epoch has yet to come. */
static bool fill_batch(struct leases *leases)
{
    int64_t epoch = -1;
    enum store_result result = reading_epoch(&leases->reading, &epoch);
    if (reading_is_waiting(&leases->reading))
        return false;
    if (result != STORE_OK || epoch != leases->epoch)
        mark_all_due(leases);
    leases->epoch = epoch;
    mark_expired_due(leases);
    while (leases->due.first && leases->batch.count < CHECKS_PER_TURN)
        list_append(&leases->batch, list_shift(&leases->due));
    return true;
}

/* Needs no database. They are gathered first, because one's `end` may release another. */
static void end_expired(struct leases *leases)
{
    int64_t now = clock_seconds(leases->environment->clock);
    struct list *held[] = {&leases->due, &leases->batch, &leases->settled};
    struct list expired = {0};
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        LIST_EACH (link, held[i]) {
            const struct lease *lease = CONTAINER_OF(link, struct lease, link);
            if (lease->at_expiry == AT_EXPIRY_END && lease->check_at <= now) {
                list_remove(link);
                list_append(&expired, link);
            }
        }
    }
    for (struct link *link; (link = list_shift(&expired));) {
        struct lease *lease = CONTAINER_OF(link, struct lease, link);
        lease->end(lease, (struct ending){verdict_reason(VERDICT_EXPIRED), false});
    }
}

static void tick(uv_timer_t *timer)
{
    struct leases *leases = CONTAINER_OF(timer, struct leases, timer);
    uv_timer_start(timer, tick, TICK_MS, 0);
    if (reading_is_waiting(&leases->reading)) {
        end_expired(leases);
        return;
    }
    if (!leases->has_batch && !fill_batch(leases))
        return;
    check_batch(leases);
    leases->has_batch = reading_is_waiting(&leases->reading);
    if (leases->has_batch)
        return;
    reading_end(&leases->reading);
    if (leases->due.first)
        uv_timer_start(timer, tick, 1, 0);
    else if (!leases->settled.first)
        uv_timer_stop(timer);
}

void leases_configure(struct leases *leases, const struct policy *policy)
{
    const struct policy *former = leases->policy;
    leases->policy = policy_retain(policy);
    if (former)
        policy_release(former);
    mark_all_due(leases);
    if (leases->due.first)
        uv_timer_start(&leases->timer, tick, 0, 0);
}

const struct policy *leases_policy(const struct leases *leases)
{
    return leases->policy;
}

void lease_hold(struct leases *leases, struct lease *lease)
{
    lease->check_at = lease->auth->expires_at;
    list_remove(&lease->link);
    list_append(&leases->due, &lease->link);
    if (!uv_is_active((uv_handle_t *)&leases->timer))
        uv_timer_start(&leases->timer, tick, TICK_MS, 0);
}

void lease_release(struct lease *lease)
{
    list_remove(&lease->link);
}

void leases_end_all(struct leases *leases)
{
    mark_all_due(leases);
    reading_end(&leases->reading);
    for (struct link *link;
         (link = list_shift(&leases->batch)) || (link = list_shift(&leases->due));) {
        struct lease *lease = CONTAINER_OF(link, struct lease, link);
        lease->end(lease, (struct ending){"the server is stopping", true});
    }
    uv_timer_stop(&leases->timer);
}

static void closed(uv_handle_t *timer)
{
    free(CONTAINER_OF(timer, struct leases, timer));
}

void leases_free(struct leases *leases)
{
    assert(leases->due.count == 0 && leases->batch.count == 0 && leases->settled.count == 0);
    reading_end(&leases->reading);
    if (leases->policy)
        policy_release(leases->policy);
    uv_close((uv_handle_t *)&leases->timer, closed);
}
