#include "app/server/cleanup.h"

#include "mcp/backend/sandbox/homes.h"
#include "store/audit/audit.h"
#include "store/mcp/notes.h"
#include "store/sweep.h"
#include "upstream/revocation.h"

#include <stdlib.h>

#define ROWS_PERIOD_MS 30000
#define HOMES_PERIOD_MS 5000
#define LOGINS_PERIOD_MS 250
#define FORMER_LOGINS_PERIOD_MS 60000 /* while no service has `oauth` */
#define JUMP_SECONDS 60

static int64_t clock_offset(const struct clock *clock)
{
    return clock_seconds(clock) - clock_steady_seconds(clock);
}

/* A clock jump is logged, since nothing else would explain why every token is suddenly refused. */
static void report_clock_jump(struct cleanup *cleanup, const struct mcp_environment *environment)
{
    long long jump = clock_offset(environment->clock) - cleanup->clock_offset;
    cleanup->clock_offset += jump;
    if (llabs(jump) > JUMP_SECONDS)
        log_warning(environment->log, "the system clock jumped %s by %lld s",
                    jump > 0 ? "forward" : "back", llabs(jump));
}

/* Each batch is small enough that other writes are not held up. */
static bool sweep_rows(struct periodic_job *job)
{
    struct store *store = job->environment->store;
    report_clock_jump(CONTAINER_OF(job, struct cleanup, rows), job->environment);
    store_audit_counts(store, false);
    bool more_rows = store_sweep(store, job->policy->limits.audit_rows) == STORE_OK;
    bool more_notes = store_sweep_notes(store) == STORE_OK;
    return more_rows || more_notes;
}

static bool sweep_homes(struct periodic_job *job)
{
    homes_sweep(job->environment->data_directory, job->policy, job->environment->store);
    return false;
}

static bool revoke_login(struct periodic_job *job)
{
    return upstream_revoke_next(job->environment->store, job->policy, job->environment->clock);
}

void cleanup_start(struct cleanup *cleanup, const struct mcp_environment *environment,
                   struct policy *const *policy)
{
    *cleanup = (struct cleanup){
        .rows = {environment, policy, LANE_SERVICE, ROWS_PERIOD_MS, .run = sweep_rows},
        .homes = {environment, policy, LANE_FILES, HOMES_PERIOD_MS, .run = sweep_homes},
        .logins = {environment, policy, LANE_UPSTREAM, LOGINS_PERIOD_MS, .run = revoke_login},
        .clock_offset = clock_offset(environment->clock),
    };
    periodic_job_start(&cleanup->rows, 0);
    periodic_job_start(&cleanup->homes, HOMES_PERIOD_MS);
    periodic_job_start(&cleanup->logins, LOGINS_PERIOD_MS);
}

void cleanup_configure(struct cleanup *cleanup, const struct policy *policy)
{
    bool has_logins = policy_has_upstream_logins(policy);
    periodic_job_set_period(&cleanup->logins,
                            has_logins ? LOGINS_PERIOD_MS : FORMER_LOGINS_PERIOD_MS);
}

void cleanup_close(struct cleanup *cleanup)
{
    periodic_job_close(&cleanup->rows);
    periodic_job_close(&cleanup->homes);
    periodic_job_close(&cleanup->logins);
}
