#include "app/server/periodic_job.h"

#include "core/base/memory.h"

/* Lets others' work in between two parts of a backlog. */
#define BACKLOG_PAUSE_MS 10

static void on_timer(uv_timer_t *timer);

static void work(struct job *job)
{
    struct periodic_job *periodic = CONTAINER_OF(job, struct periodic_job, job);
    periodic->has_more = periodic->run(periodic);
}

static void done(struct job *job)
{
    struct periodic_job *periodic = CONTAINER_OF(job, struct periodic_job, job);
    policy_release(periodic->policy);
    periodic->is_running = false;
    uint64_t pause_ms = periodic->has_more ? BACKLOG_PAUSE_MS : periodic->period_ms;
    uv_timer_start(&periodic->timer, on_timer, pause_ms, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct periodic_job *periodic = CONTAINER_OF(timer, struct periodic_job, timer);
    periodic->policy = periodic->policy_in_force ? policy_retain(*periodic->policy_in_force) : NULL;
    periodic->has_more = false;
    periodic->is_running = true;
    periodic->job = (struct job){.work = work, .done = done};
    if (!workers_submit(periodic->environment->workers, periodic->lane, &periodic->job))
        done(&periodic->job);
}

void periodic_job_start(struct periodic_job *periodic, uint64_t delay_ms)
{
    uv_timer_init(periodic->environment->loop, &periodic->timer);
    uv_timer_start(&periodic->timer, on_timer, delay_ms, 0);
}

void periodic_job_set_period(struct periodic_job *periodic, uint64_t period_ms)
{
    periodic->period_ms = period_ms;
    if (!periodic->is_running)
        uv_timer_start(&periodic->timer, on_timer, period_ms, 0);
}

void periodic_job_close(struct periodic_job *periodic)
{
    uv_close((uv_handle_t *)&periodic->timer, NULL);
}
