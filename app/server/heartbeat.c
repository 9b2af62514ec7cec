#include "app/server/heartbeat.h"

#include "core/crypto/random.h"
#include "store/mcp/services.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define PERIOD_MS (UINT64_C(1000) * REPLICA_REPORT_SECONDS)
#define RETRY_MS 1000

static void on_timer(uv_timer_t *timer);

static void report(struct job *job)
{
    struct heartbeat *heartbeat = CONTAINER_OF(job, struct heartbeat, job);
    struct store *store = heartbeat->environment->store;
    enum store_result result =
        store_report_replica(store, &heartbeat->replica, heartbeat->job_is_recorded);
    if (result == STORE_CONFLICT && store_record_services(store, heartbeat->job_policy) == STORE_OK)
        result = store_report_replica(store, &heartbeat->replica, true);
    heartbeat->job_succeeded =
        result == STORE_OK &&
        store_read_roster(store, &heartbeat->job_arena, &heartbeat->roster) == STORE_OK;
}

static void reported(struct job *job)
{
    struct heartbeat *heartbeat = CONTAINER_OF(job, struct heartbeat, job);
    uint64_t wait_ms = heartbeat->is_recorded ? 0 : PERIOD_MS;
    if (heartbeat->job_succeeded) {
        snprintf(heartbeat->database, sizeof heartbeat->database, "%s", heartbeat->roster.database);
        heartbeat->replica_count = heartbeat->roster.count;
    } else {
        heartbeat->is_recorded |= heartbeat->job_is_recorded;
        heartbeat->replica_count = 0;
        wait_ms = RETRY_MS;
    }
    arena_free(&heartbeat->job_arena);
    policy_release(heartbeat->job_policy);
    heartbeat->job_policy = NULL;
    uv_timer_start(&heartbeat->timer, on_timer, wait_ms, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct heartbeat *heartbeat = CONTAINER_OF(timer, struct heartbeat, timer);
    const struct mcp_environment *environment = heartbeat->environment;
    uv_timer_stop(timer); /* a reload reports out of turn */
    /* A configuration holds secrets, which a plain digest would let a reader of the table guess. */
    heartbeat->replica.configuration =
        sealer_mac(environment->sealer, "configuration",
                   config_shared_settings(heartbeat->config, &heartbeat->job_arena));
    heartbeat->job_policy = policy_retain(heartbeat->config->policy);
    heartbeat->job_is_recorded = heartbeat->is_recorded;
    heartbeat->is_recorded = heartbeat->job_succeeded = false;
    heartbeat->job = (struct job){.work = report, .done = reported};
    if (!workers_submit(environment->workers, LANE_SERVICE, &heartbeat->job))
        reported(&heartbeat->job);
}

void heartbeat_open(struct heartbeat *heartbeat)
{
    uv_timer_init(heartbeat->environment->loop, &heartbeat->timer);
}

static struct replica identify(struct arena *arena, const struct listen_address *listen)
{
    char host[HOST_NAME_MAX + 1];
    const char *name = gethostname(host, sizeof host) == 0 ? host : "a host";
    return (struct replica){
        .id = random_id(arena, ""),
        .name = arena_format(arena, "%s (%s:%d)", name, listen->host, listen->port),
        .version = POSTERN_VERSION,
    };
}

void heartbeat_report(struct heartbeat *heartbeat)
{
    if (!store_is_remote(heartbeat->environment->store))
        return;
    if (!heartbeat->replica.id)
        heartbeat->replica = identify(&heartbeat->arena, &heartbeat->config->listen);
    heartbeat->is_recorded = true;
    if (!heartbeat->job_policy)
        on_timer(&heartbeat->timer);
}

void heartbeat_close(struct heartbeat *heartbeat)
{
    uv_close((uv_handle_t *)&heartbeat->timer, NULL);
    if (heartbeat->replica.id)
        store_retire_replica(heartbeat->environment->store, heartbeat->replica.id);
    arena_free(&heartbeat->arena);
}
