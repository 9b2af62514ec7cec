#include "mcp/gate/lease.h"

#include "core/policy/scope.h"
#include "store/oauth/access.h"

#include <assert.h>
#include <stdlib.h>

#define TICK_MS 500

/* Look-ups in one turn of the loop, so that checking every stream does not stall the calls. */
#define CHECKS_PER_TURN 256

struct leases {
    const struct mcp_environment *environment;
    const struct policy *policy;
    uv_timer_t timer;
    struct list due;     /* to be checked */
    struct list settled; /* valid at `epoch` under `policy` */
    int64_t epoch;
    int64_t first_expiry; /* no settled lease expires before this */
};

static void tick(uv_timer_t *timer);

struct leases *leases_new(const struct mcp_environment *environment)
{
    struct leases *leases = memory_new(sizeof *leases);
    leases->environment = environment;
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
    if (now < leases->first_expiry)
        return;
    leases->first_expiry = INT64_MAX;
    LIST_EACH (link, &leases->settled) {
        int64_t expires_at = CONTAINER_OF(link, struct lease, link)->expires_at;
        if (expires_at <= now) {
            list_remove(link);
            list_append(&leases->due, link);
        } else if (expires_at < leases->first_expiry) {
            leases->first_expiry = expires_at;
        }
    }
}

static bool same_backend(const struct service *a, const struct service *b)
{
    return a == b || text_equal(a->backend.fingerprint, b->backend.fingerprint);
}

/* An open call never gains a scope from a later token or a later policy. */
static enum verdict check_as(struct leases *leases, struct arena *arena, const struct lease *lease,
                             const struct digest *token, struct auth_context *now)
{
    struct auth_context earlier = *lease->auth;
    earlier.token = *token;
    enum verdict verdict =
        auth_context_check_again(leases->environment, arena, leases->policy, &earlier, now);
    if (verdict == VERDICT_VALID && lease->follows_refresh && earlier.has_token)
        now->held &= scope_parse(now->service, scope_names(arena, earlier.service, earlier.held));
    return verdict;
}

static enum verdict follow_refresh(struct leases *leases, struct arena *arena, struct lease *lease,
                                   struct auth_context *now)
{
    struct live_tokens successors = {0};
    if (store_find_live_tokens(leases->environment->store, lease->auth->grant_id, &successors) !=
        STORE_OK)
        return VERDICT_UNAVAILABLE;
    for (size_t i = 0; i < successors.count; i++) {
        if (check_as(leases, arena, lease, &successors.hashes[i], now) == VERDICT_VALID &&
            (!lease->allows || lease->allows(lease, now))) {
            lease->auth->token = now->token;
            lease->auth->expires_at = now->expires_at;
            return VERDICT_VALID;
        }
    }
    return VERDICT_EXPIRED;
}

enum verdict lease_check(struct leases *leases, struct arena *arena, struct lease *lease,
                         struct auth_context *now)
{
    enum verdict verdict = check_as(leases, arena, lease, &lease->auth->token, now);
    bool expired_naturally =
        verdict == VERDICT_EXPIRED && now->expires_at == lease->auth->expires_at;
    return expired_naturally && lease->follows_refresh ? follow_refresh(leases, arena, lease, now)
                                                       : verdict;
}

/* The reason is NULL if the lease may go on. */
static struct ending reason_to_end(struct leases *leases, struct arena *arena, struct lease *lease)
{
    const struct service *service =
        policy_service_named(leases->policy, lease->auth->service->name);
    if (!service || !same_backend(service, lease->auth->service))
        return (struct ending){"the service was reconfigured", true};

    struct auth_context now;
    enum verdict verdict = lease_check(leases, arena, lease, &now);
    if (verdict != VERDICT_VALID)
        return (struct ending){verdict_reason(verdict), false};
    if (lease->allows && !lease->allows(lease, &now))
        return (struct ending){"the policy no longer allows this request", false};
    lease->expires_at = now.expires_at;
    return (struct ending){0};
}

static void check_due(struct leases *leases)
{
    struct arena arena = {0};
    for (size_t i = 0; i < CHECKS_PER_TURN && leases->due.first; i++) {
        struct lease *lease = CONTAINER_OF(list_shift(&leases->due), struct lease, link);
        struct ending ending = reason_to_end(leases, &arena, lease);
        if (ending.reason) {
            lease->end(lease, ending);
            continue;
        }
        list_append(&leases->settled, &lease->link);
        if (lease->expires_at < leases->first_expiry)
            leases->first_expiry = lease->expires_at;
    }
    arena_free(&arena);
}

static void tick(uv_timer_t *timer)
{
    struct leases *leases = CONTAINER_OF(timer, struct leases, timer);
    int64_t epoch = -1;
    if (store_access_epoch(leases->environment->store, &epoch) != STORE_OK ||
        epoch != leases->epoch)
        mark_all_due(leases);
    leases->epoch = epoch;
    mark_expired_due(leases);
    check_due(leases);
    if (leases->due.first || leases->settled.first)
        uv_timer_start(timer, tick, leases->due.first ? 1 : TICK_MS, 0);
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
    for (struct link *link; (link = list_shift(&leases->due));) {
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
    assert(leases->due.count == 0 && leases->settled.count == 0);
    if (leases->policy)
        policy_release(leases->policy);
    uv_close((uv_handle_t *)&leases->timer, closed);
}
