#include "app/server/revoker.h"

#include "upstream/revocation.h"

#define PERIOD_MS 250
#define IDLE_PERIOD_MS 60000 /* with no such service, only logins of former ones can be left */

static void on_timer(uv_timer_t *timer);

static void revoke_one(struct job *job)
{
    struct revoker *revoker = CONTAINER_OF(job, struct revoker, job);
    revoker->has_more = upstream_revoke_next(revoker->environment->store, revoker->job_policy,
                                             revoker->environment->clock);
}

static void wait_for_next(struct job *job)
{
    struct revoker *revoker = CONTAINER_OF(job, struct revoker, job);
    uint64_t period_ms = policy_has_upstream_logins(*revoker->policy) ? PERIOD_MS : IDLE_PERIOD_MS;
    policy_release(revoker->job_policy);
    revoker->job_policy = NULL;
    uv_timer_start(&revoker->timer, on_timer, revoker->has_more ? 0 : period_ms, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct revoker *revoker = CONTAINER_OF(timer, struct revoker, timer);
    revoker->job_policy = policy_retain(*revoker->policy);
    revoker->has_more = false;
    revoker->job = (struct job){.work = revoke_one, .done = wait_for_next};
    if (!workers_submit(revoker->environment->workers, LANE_UPSTREAM, &revoker->job))
        wait_for_next(&revoker->job);
}

void revoker_start(struct revoker *revoker)
{
    uv_timer_init(revoker->environment->loop, &revoker->timer);
}

void revoker_wake(struct revoker *revoker)
{
    if (!revoker->job_policy)
        uv_timer_start(&revoker->timer, on_timer,
                       policy_has_upstream_logins(*revoker->policy) ? PERIOD_MS : IDLE_PERIOD_MS,
                       0);
}
