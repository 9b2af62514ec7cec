#include "app/server/sweeper.h"

#include "store/audit/audit.h"
#include "store/mcp/notes.h"
#include "store/sweep.h"

#include <stdlib.h>

#define PERIOD_MS 30000
#define BACKLOG_PAUSE_MS 10
#define JUMP_SECONDS 60

struct sweeper {
    const struct mcp_environment *environment;
    uv_timer_t timer;
    int64_t audit_rows;
    int64_t clock_offset; /* the wall clock minus the steady clock, when last checked */

    struct job job; /* while it runs, the worker owns this and the members below */
    int64_t job_audit_rows;
    bool has_backlog;
};

static void on_timer(uv_timer_t *timer);

static void sweep(struct job *job)
{
    struct sweeper *sweeper = CONTAINER_OF(job, struct sweeper, job);
    struct store *store = sweeper->environment->store;
    store_audit_counts(store, false);
    bool more_rows = store_sweep(store, sweeper->job_audit_rows) == STORE_OK;
    bool more_notes = store_sweep_notes(store) == STORE_OK;
    sweeper->has_backlog = more_rows || more_notes;
}

static void swept(struct job *job)
{
    struct sweeper *sweeper = CONTAINER_OF(job, struct sweeper, job);
    uv_timer_start(&sweeper->timer, on_timer, sweeper->has_backlog ? BACKLOG_PAUSE_MS : PERIOD_MS,
                   0);
}

static int64_t clock_offset(const struct clock *clock)
{
    return clock_seconds(clock) - clock_steady_seconds(clock);
}

/* A clock jump is logged, since nothing else would explain why every token is suddenly refused. */
static void report_clock_jump(struct sweeper *sweeper)
{
    long long jump = clock_offset(sweeper->environment->clock) - sweeper->clock_offset;
    sweeper->clock_offset += jump;
    if (llabs(jump) > JUMP_SECONDS)
        log_warning(sweeper->environment->log, "the system clock jumped %s by %lld s",
                    jump > 0 ? "forward" : "back", llabs(jump));
}

static void on_timer(uv_timer_t *timer)
{
    struct sweeper *sweeper = timer->data;
    report_clock_jump(sweeper);
    sweeper->job = (struct job){.work = sweep, .done = swept};
    sweeper->job_audit_rows = sweeper->audit_rows;
    if (!workers_submit(sweeper->environment->workers, LANE_SERVICE, &sweeper->job))
        uv_timer_start(timer, on_timer, PERIOD_MS, 0);
}

struct sweeper *sweeper_start(const struct mcp_environment *environment)
{
    struct sweeper *sweeper = memory_new(sizeof *sweeper);
    sweeper->environment = environment;
    sweeper->clock_offset = clock_offset(environment->clock);
    uv_timer_init(environment->loop, &sweeper->timer);
    sweeper->timer.data = sweeper;
    uv_timer_start(&sweeper->timer, on_timer, 0, 0);
    return sweeper;
}

void sweeper_configure(struct sweeper *sweeper, const struct policy *policy)
{
    sweeper->audit_rows = policy->limits.audit_rows;
}

static void release(uv_handle_t *handle)
{
    free(handle->data);
}

void sweeper_free(struct sweeper *sweeper)
{
    uv_close((uv_handle_t *)&sweeper->timer, release);
}
