#include "app/server/home_sweeper.h"

#include "mcp/backend/sandbox/homes.h"

#define PERIOD_MS 5000

static void sweep(struct job *job)
{
    const struct home_sweeper *sweeper = CONTAINER_OF(job, struct home_sweeper, job);
    homes_sweep(sweeper->environment->data_directory, sweeper->job_policy,
                sweeper->environment->store);
}

static void swept(struct job *job)
{
    struct home_sweeper *sweeper = CONTAINER_OF(job, struct home_sweeper, job);
    policy_release(sweeper->job_policy);
    sweeper->job_policy = NULL;
}

static void on_timer(uv_timer_t *timer)
{
    struct home_sweeper *sweeper = CONTAINER_OF(timer, struct home_sweeper, timer);
    if (sweeper->job_policy)
        return;
    sweeper->job_policy = policy_retain(*sweeper->policy);
    sweeper->job = (struct job){.work = sweep, .done = swept};
    if (!workers_submit(sweeper->environment->workers, LANE_FILES, &sweeper->job))
        swept(&sweeper->job);
}

void home_sweeper_start(struct home_sweeper *sweeper)
{
    uv_timer_init(sweeper->environment->loop, &sweeper->timer);
    uv_timer_start(&sweeper->timer, on_timer, PERIOD_MS, PERIOD_MS);
}
