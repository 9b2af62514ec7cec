#include "mcp/backend/instance/instance.h"

#include "core/policy/scope.h"
#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/channel/child.h"
#include "mcp/backend/channel/upstream.h"
#include "mcp/backend/instance/capabilities.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/instance/inbound.h"
#include "mcp/backend/instance/lookups.h"
#include "mcp/backend/instance/redact.h"

#include <assert.h>
#include <stdlib.h>

#define RENEWAL_SECONDS 2
#define PING_SECONDS 10
#define STABLE_MS 60000 /* after a run this long, earlier failures no longer count */
#define SESSION_LOST "it lost our session"

static void enter_queue(struct instance *instance)
{
    struct backend *backend = instance->backend;
    instance->deadline = backend_deadline(backend, 2 * backend->settings->start_seconds + 2);
    instance_set_state(instance, INSTANCE_QUEUED);
}

struct instance *instance_new(struct isolation_group *group, const struct caller *caller)
{
    struct pool *pool = group->pool;
    assert(!pool->backend->stopped);
    struct instance *instance = memory_new(sizeof(*instance));
    instance->backend = pool->backend;
    instance->pool = pool;
    instance->catalogue.source = instance;
    instance->group = group;
    instance->connection_stamp = group->connection_stamp;
    instance->wanted_era = eras_wanted(pool, caller);
    instance->era = startup_expected_era(instance);
    instance->capabilities = SLICE("{}");
    if (caller) {
        struct principal *principal = arena_new(&instance->arena, sizeof(*principal));
        *principal = principal_copy(&instance->arena, &caller->principal);
        instance->principal = principal;
        instance->client_info = arena_slice(&instance->arena, caller->client_info);
        buffer_clear(&pool->scratch);
        capabilities_write(&pool->scratch, NULL, caller, ERA_HANDSHAKE);
        instance->capabilities = arena_slice(&instance->arena, buffer_slice(&pool->scratch));
    }
    list_append(&pool->instances, &instance->in_pool);
    list_append(&group->instances, &instance->in_group);
    list_append(&pool->backend->all->instances, &instance->in_backends);
    enter_queue(instance);
    return instance;
}

void instance_set_state(struct instance *instance, enum instance_state state)
{
    assert(instance->state != INSTANCE_ENDED);
    instance->state = state;
    pool_note_state_change(instance->pool);
}

bool instance_is_warm_up(const struct instance *instance)
{
    return !instance->principal && !instance->backend->settings->shared;
}

static bool is_awaited(const struct instance *instance)
{
    return instance->waiting.first || instance->tool_lookups.first ||
           instance->identity_lookups.first;
}

bool instance_is_unawaited_warm_up(const struct instance *instance)
{
    return instance->is_warming_up && !is_awaited(instance);
}

static void finish_warming_up(struct instance *instance)
{
    if (!instance->is_warming_up)
        return;
    instance->is_warming_up = false;
    pool_launch_next_warm_up(instance->backend->all);
}

bool instance_is_idle(const struct instance *instance)
{
    return instance->state == INSTANCE_READY && !is_awaited(instance) && !instance->calls.first &&
           !instance->server_requests.first &&
           backend_now(instance->backend) >= instance->needed_until;
}

bool instance_may_address(const struct instance *instance, const struct caller *caller)
{
    return scope_names_cover(caller->service, caller->scope, instance->scope);
}

static bool can_send(const struct instance *instance)
{
    return instance->state == INSTANCE_READY && !instance->channel->congested &&
           subscriptions_are_settled(instance);
}

static bool awaits_listing(const struct instance *instance, const struct pending *request)
{
    return request && request->needs_current_tools && !instance->listing.current;
}

void instance_submit(struct instance *instance, struct pending *request)
{
    assert(instance->state != INSTANCE_ENDED && !request->instance);
    if (!instance->waiting.first && can_send(instance) && !awaits_listing(instance, request)) {
        request->send(request, instance);
        return;
    }
    const struct backend_settings *settings = instance->backend->settings;
    int64_t starting = instance->state == INSTANCE_READY ? 0 : 3 * settings->start_seconds;
    request->instance = instance;
    request->queued_at = backend_now(instance->backend);
    request->deadline = backend_deadline(instance->backend, starting + settings->call_seconds);
    list_append(&instance->waiting, &request->link);
    instance_advance_soon(instance);
}

void instance_touch(struct instance *instance)
{
    instance->used_at = instance->group->used_at = backend_now(instance->backend);
}

static void close_channel(struct instance *instance)
{
    if (instance->channel)
        instance->channel->close(instance->channel);
    instance->channel = NULL;
    instance->version = NULL;
}

/* Ends all that depends on the channel. */
static void disconnect(struct instance *instance, const char *why)
{
    assert(instance->state != INSTANCE_READY); /* or a callback could send on it */
    close_channel(instance);
    startup_abandon(instance);
    subscriptions_reset(instance);
    listing_abandon(instance);
    instance->pool->events->disconnected(instance);
    pending_fail_all(&instance->internal_requests, why);
    pending_fail_all(&instance->calls, why);
}

static void release(struct deferred *deferred)
{
    struct instance *instance = CONTAINER_OF(deferred, struct instance, deferred);
    assert(!instance->channel && !is_awaited(instance) && !instance->calls.first &&
           !instance->internal_requests.first && !instance->server_requests.first);
    list_remove(&instance->in_pool);
    list_remove(&instance->in_group);
    listing_free(instance);
    arena_free(&instance->startup.arena);
    arena_free(&instance->groups_arena);
    arena_free(&instance->secrets_arena);
    arena_free(&instance->arena);
    free(instance->scope);
    free(instance);
}

void instance_end(struct instance *instance, const char *why)
{
    if (instance->state == INSTANCE_ENDED)
        return;
    instance_set_state(instance, INSTANCE_ENDED);
    backend_defer(instance->backend, &instance->deferred, release);
    reading_end(&instance->secrets_reading);
    list_remove(&instance->in_backends);
    finish_warming_up(instance);
    disconnect(instance, why);
    pending_fail_all(&instance->waiting, why);
    lookups_fail(instance, why);
}

const char *instance_suggest_new_secret(const struct instance *instance, struct arena *arena,
                                        const char *why)
{
    if (!instance->hidden.secrets.count)
        return why;
    return arena_format(arena, "%s (if a stored value is wrong, change it at %s)", why,
                        unconnected_link(arena, instance->backend));
}

/* Adds what to try. */
static const char *explain(const struct instance *instance, struct arena *arena, const char *why)
{
    why = instance_suggest_new_secret(instance, arena, redact_error(instance, arena, why));
    if (instance->backend->settings->sandbox.enabled)
        why = arena_format(arena,
                           "%s (it is sandboxed: if it lacks a path, add that to \"read\" or "
                           "\"write\" in its \"sandbox\")",
                           why);
    return why;
}

void instance_fail(struct instance *instance, const char *why)
{
    struct backend *backend = instance->backend;
    const struct mcp_environment *environment = backend->all->environment;
    if (instance->state == INSTANCE_ENDED)
        return;
    if (instance->state == INSTANCE_READY && backend_now(backend) > instance->ready_at + STABLE_MS)
        instance->group->failures = 0;
    struct arena arena = {0};
    why = explain(instance, &arena, why);
    log_warning(environment->log, "%s: the server failed: %s", backend->service->name, why);
    health_note_failure(backend->health, why, clock_seconds(environment->clock));
    if (connection_is_current(instance))
        isolation_group_note_failure(instance->group, why);
    instance_end(instance, why);
    arena_free(&arena);
}

void instance_renew(struct instance *instance, const char *why)
{
    if (instance->state != INSTANCE_READY)
        return;
    if (instance->renewed) {
        struct error error;
        error_set(&error, "it forgets each session at once: %s", why);
        instance_fail(instance, error.message);
        return;
    }
    instance->renewed = true;
    instance->deadline = backend_deadline(instance->backend, RENEWAL_SECONDS);
    instance_set_state(instance, INSTANCE_RENEWING);
    instance_advance_soon(instance);
}

static void finish_renewal(struct instance *instance)
{
    disconnect(instance, SESSION_LOST);
    if (instance->state == INSTANCE_RENEWING && is_awaited(instance))
        enter_queue(instance);
    else
        instance_end(instance, SESSION_LOST);
}

static void send_waiting(struct instance *instance)
{
    for (struct pending *request; (request = pending_first(&instance->waiting)) &&
                                  can_send(instance) && !awaits_listing(instance, request);)
        request->send(request, instance);
}

static void advance(struct deferred *deferred)
{
    struct instance *instance = CONTAINER_OF(deferred, struct instance, deferred);
    if (instance->state == INSTANCE_RENEWING && !instance->calls.first)
        finish_renewal(instance);
    if (instance->state != INSTANCE_READY || instance->channel->congested)
        return;
    subscriptions_update(instance);
    send_waiting(instance);
    instance->pool->events->calls_sent(instance);
    bool never_listed =
        (!instance->principal || instance->gave_warm_list) && instance->listing.listed_at == 0;
    if (!never_listed)
        finish_warming_up(instance);
    if (can_send(instance) &&
        (instance->tool_lookups.first ||
         awaits_listing(instance, pending_first(&instance->waiting)) || never_listed))
        listing_refresh(instance);
    else if (instance_is_warm_up(instance) && !never_listed)
        instance_end(instance, "its warm-up is over");
}

void instance_advance_soon(struct instance *instance)
{
    if (instance->state != INSTANCE_ENDED)
        backend_defer(instance->backend, &instance->deferred, advance);
}

static void ping_settled(struct pending *request, const struct reply *reply)
{
    struct instance *instance = CONTAINER_OF(request, struct instance, ping);
    if (reply->timed_out)
        instance_fail(instance, "it has stopped answering");
}

void instance_ping(struct instance *instance)
{
    if (instance->state != INSTANCE_READY || instance->ping.instance)
        return;
    int64_t seconds = instance->backend->settings->call_seconds;
    pending_send_internal(instance, &instance->ping, ping_settled,
                          instance->era == ERA_HANDSHAKE ? "ping" : "server/discover",
                          SLICE_ABSENT);
    instance->ping.deadline =
        backend_deadline(instance->backend, seconds < PING_SECONDS ? seconds : PING_SECONDS);
}

/* Open calls have their own deadlines. With no call open, only this ends a congestion. */
static bool has_stopped_reading(struct instance *instance)
{
    struct backend *backend = instance->backend;
    if (!instance->channel->congested || instance->calls.first)
        instance->deadline = backend_deadline(backend, backend->settings->call_seconds);
    return backend_now(backend) >= instance->deadline;
}

static void tick_ready(struct instance *instance)
{
    uint64_t idle_ms = (uint64_t)instance->backend->settings->idle_seconds * SECOND_MS;
    if (instance_is_idle(instance) && backend_now(instance->backend) >= instance->used_at + idle_ms)
        instance_end(instance, "it was idle");
    else if (has_stopped_reading(instance))
        instance_fail(instance, "it does not read its input");
    else if (is_awaited(instance) || !instance->subscriptions.up_to_date || !instance->principal)
        instance_advance_soon(instance);
}

void instance_tick(struct instance *instance)
{
    bool overdue = backend_now(instance->backend) >= instance->deadline;
    pending_expire(&instance->internal_requests);
    pending_expire(&instance->calls);
    if (instance->state == INSTANCE_READY)
        pending_expire(&instance->waiting);
    warm_list_answer_due(instance);

    if (instance->state == INSTANCE_QUEUED && overdue && !instance->is_warming_up)
        instance_end(instance, "earlier launches kept it waiting for too long");
    else if (instance->state == INSTANCE_QUEUED)
        pool_launch_soon(instance->pool);
    else if (instance->state == INSTANCE_STARTING)
        startup_tick(instance);
    else if (instance->state == INSTANCE_READY)
        tick_ready(instance);
    else if (instance->state == INSTANCE_RENEWING && overdue)
        finish_renewal(instance);
}

bool instance_connect(struct instance *instance, bool old_sse)
{
    struct backend *backend = instance->backend;
    struct error error;
    struct channel_options options = {
        .environment = backend->all->environment,
        .deferred_queue = &backend->all->deferred_queue,
        .policy = backend->policy,
        .service = backend->service,
        .principal = instance->principal,
        .secrets = instance->hidden.secrets.items,
        .events = &inbound_events,
        .context = instance,
        .policy_in_force = &backend->all->policy,
        .transfers = backend->all->transfers,
        .assertions = backend->all->assertions,
    };
    close_channel(instance);
    instance->pool->events->disconnected(instance);
    health_note_launch(backend->health, clock_seconds(options.environment->clock));
    instance->channel = backend->settings->kind == BACKEND_STDIO
                            ? child_open(&options, &error)
                            : upstream_open(&options, old_sse, &error);
    if (!instance->channel)
        instance_fail(instance, error.message);
    return instance->channel != NULL;
}
