#include "mcp/backend/instance/pool.h"

#include "mcp/backend/instance/access.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/lookups.h"

#include <assert.h>

#define LAUNCHES_WHEN_WARM 4
#define WARM_UPS_AT_ONCE 16 /* of all services */
#define LINES_PER_SECOND 100
#define LINE_BYTES 1024

/* Neither has a `ready`, since the next tick runs each step again. */
void pool_open(struct pool *pool, struct backend *backend, const struct instance_events *events)
{
    *pool = (struct pool){.backend = backend, .events = events};
    pool->access_reading = pool->connections_reading = (struct reading){
        .environment = backend->all->environment,
        .takes_last_epoch = true,
        .outlasts_failover = true,
    };
}

void pool_log_output(struct pool *pool, const char *kind, struct slice text)
{
    const struct backend *backend = pool->backend;
    const struct log *log = backend->all->environment->log;
    if (backend_now(backend) - pool->logging_since >= SECOND_MS) {
        pool->logging_since = backend_now(backend);
        pool->logged_lines = 0;
    }
    text = slice_first(text, LINE_BYTES);
    if (++pool->logged_lines <= LINES_PER_SECOND)
        log_info(log, "%s: %s: %.*s", backend->service->name, kind, (int)text.length, text.data);
    else if (pool->logged_lines == LINES_PER_SECOND + 1)
        log_warning(log, "%s: too much output; the rest of this second's is not logged",
                    backend->service->name);
}

static size_t count_in_state(const struct pool *pool, enum instance_state state)
{
    size_t count = 0;
    LIST_EACH (link, &pool->instances)
        count += CONTAINER_OF(link, struct instance, in_pool)->state == state;
    return count;
}

/* A warm-up that nobody waits for lets the earlier ones end first. */
static bool must_wait_its_turn(const struct instance *instance)
{
    if (!instance_is_unawaited_warm_up(instance))
        return false;
    size_t running = 0;
    LIST_EACH (link, &instance->backend->all->instances) {
        const struct instance *other = CONTAINER_OF(link, struct instance, in_backends);
        running += other->is_warming_up && other->state != INSTANCE_QUEUED;
    }
    return running >= WARM_UPS_AT_ONCE;
}

void pool_launch_next_warm_up(struct backends *all)
{
    LIST_EACH (link, &all->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_backends);
        if (instance->state == INSTANCE_QUEUED && instance->is_warming_up &&
            !instance->pool->launch.link.list) {
            pool_launch_soon(instance->pool);
            return;
        }
    }
}

/* A first launch may be downloading the server, and a second beside it would spoil the download. */
static void launch_queued(struct deferred *deferred)
{
    struct pool *pool = CONTAINER_OF(deferred, struct pool, launch);
    size_t allowed = pool->has_started ? LAUNCHES_WHEN_WARM : 1;
    /* Such a launch may wait for its user's refresh, which must keep no other user waiting. */
    if (pool->backend->settings->connection.oauth.enabled)
        allowed = SIZE_MAX;
    LIST_EACH (link, &pool->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_pool);
        if (instance->state == INSTANCE_QUEUED &&
            instance->group->retry_at <= backend_now(pool->backend) &&
            count_in_state(pool, INSTANCE_STARTING) < allowed && !must_wait_its_turn(instance) &&
            !connection_awaits_secrets(instance))
            startup_begin(instance);
    }
}

void pool_launch_soon(struct pool *pool)
{
    if (!pool->backend->stopped)
        backend_defer(pool->backend, &pool->launch, launch_queued);
}

void pool_note_state_change(struct pool *pool)
{
    health_note_instances(pool->backend->health, count_in_state(pool, INSTANCE_READY),
                          count_in_state(pool, INSTANCE_QUEUED) +
                              count_in_state(pool, INSTANCE_STARTING));
    pool_launch_soon(pool);
}

bool pool_tick(struct pool *pool)
{
    LIST_EACH (link, &pool->instances)
        instance_tick(CONTAINER_OF(link, struct instance, in_pool));
    isolation_groups_tick(pool);
    access_check(pool);
    return pool->busy_groups.count > 0 || reading_is_waiting(&pool->access_reading);
}

void pool_stop(struct pool *pool, const char *why)
{
    deferred_cancel(&pool->launch);
    reading_end(&pool->access_reading);
    reading_end(&pool->connections_reading);
    lookups_fail_unread(pool, why);
    LIST_EACH (link, &pool->instances)
        instance_end(CONTAINER_OF(link, struct instance, in_pool), why);
    isolation_groups_end(pool);
}

void pool_free(struct pool *pool)
{
    assert(pool->instances.count == 0 && pool->groups.count == 0);
    identities_free(pool);
    known_tools_free(&pool->known_tools);
    warm_lists_free(&pool->warm_lists);
    buffer_free(&pool->scratch);
}
