#include "mcp/backend/instance/isolation_group.h"

#include "core/policy/scope.h"
#include "mcp/backend/instance/access.h"
#include "mcp/backend/instance/capabilities.h"
#include "mcp/backend/instance/connection.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#define FIRST_BACK_OFF_MS UINT64_C(250)
#define LONGEST_BACK_OFF_MS UINT64_C(30000)
#define TOLERABLE_WAIT_MS 2000 /* rather than wait longer, a call fails */
#define INSTANCES_PER_GROUP 4  /* past it, one with other capabilities replaces an idle one */
#define CLIENT_DESCRIPTION_BYTES ((size_t)64 * 1024)

static struct slice key_for(struct pool *pool, const struct principal *principal)
{
    buffer_clear(&pool->scratch);
    if (principal && !pool->backend->settings->shared)
        backend_write_owner(&pool->scratch, principal);
    return buffer_slice(&pool->scratch);
}

struct isolation_group *isolation_group_find(struct pool *pool, const struct principal *principal)
{
    return map_get(&pool->groups, key_for(pool, principal));
}

static struct isolation_group *group_of(const struct watchers *watchers)
{
    return CONTAINER_OF(watchers, struct isolation_group, watchers);
}

struct isolation_group *isolation_group_of_watch(const struct watch *watch)
{
    const struct watcher *watcher = watch->backend_state;
    return group_of(watcher->watchers);
}

/* Has the group ticked, which ends it once nothing needs it. */
static void wake(struct isolation_group *group)
{
    struct pool *pool = group->pool;
    if (group->link.list == &pool->busy_groups || pool->backend->stopped)
        return;
    list_remove(&group->link);
    list_append(&pool->busy_groups, &group->link);
    backend_wake(pool->backend, TICK_MS);
}

static void watcher_left(struct watchers *watchers)
{
    wake(group_of(watchers));
}

static void uris_changed(struct watchers *watchers)
{
    LIST_EACH (link, &group_of(watchers)->instances)
        subscriptions_invalidate(CONTAINER_OF(link, struct instance, in_group));
}

struct isolation_group *isolation_group_get(struct pool *pool, const struct principal *principal)
{
    struct isolation_group *group = isolation_group_find(pool, principal);
    if (!group) {
        group = memory_new(sizeof(*group));
        group->pool = pool;
        group->backend = pool->backend;
        group->watchers = (struct watchers){
            .backend = pool->backend, .uris_changed = uris_changed, .one_left = watcher_left};
        buffer_append(&group->key, key_for(pool, principal));
        map_put(&pool->groups, buffer_slice(&group->key), group);
        connection_follow(group);
    }
    wake(group);
    return group;
}

/* What a handshake backend would be told of this caller. It is told only once. */
static struct slice handshake_capabilities(struct pool *pool, const struct caller *caller)
{
    buffer_clear(&pool->scratch);
    capabilities_write(&pool->scratch, NULL, caller, ERA_HANDSHAKE);
    return buffer_slice(&pool->scratch);
}

static bool can_serve(const struct instance *instance, const struct caller *caller)
{
    return instance->state != INSTANCE_ENDED && connection_is_current(instance) &&
           eras_match(instance, caller) &&
           (instance->era == ERA_PER_REQUEST ||
            slice_equal(instance->capabilities, handshake_capabilities(instance->pool, caller)));
}

/*
 * A handshake server's questions name no call, and its roots apply to all calls. So callers with
 * different scopes share such an instance only if it has been told that it can ask nothing.
 */
static bool is_for_one_scope_set(const struct instance *instance)
{
    return instance->era == ERA_HANDSHAKE && (span_get(instance->capabilities, "roots").data ||
                                              span_get(instance->capabilities, "sampling").data ||
                                              span_get(instance->capabilities, "elicitation").data);
}

static bool has_same_scopes(const struct instance *instance, const struct caller *caller)
{
    return instance_may_address(instance, caller) &&
           scope_names_cover(caller->service, instance->scope, caller->scope);
}

/* After a step-up a client keeps its child, and so its state, unless roots were a part of that. */
static bool may_take_over(const struct instance *instance, const struct caller *caller)
{
    return instance_is_idle(instance) && instance_may_address(instance, caller) &&
           !span_get(instance->capabilities, "roots").data;
}

static void add_scopes(struct instance *instance, const struct caller *caller)
{
    const struct service *service = caller->service;
    if (scope_names_cover(service, instance->scope, caller->scope))
        return;
    struct arena arena = {0};
    scope_set both = scope_parse(service, instance->scope) | scope_parse(service, caller->scope);
    free(instance->scope);
    instance->scope = memory_string(scope_names(&arena, service, both));
    arena_free(&arena);
}

struct instance *isolation_group_find_instance(struct isolation_group *group,
                                               const struct caller *caller)
{
    struct instance *narrower = NULL;
    LIST_EACH (link, &group->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_group);
        if (!can_serve(instance, caller))
            continue;
        if (!is_for_one_scope_set(instance) || has_same_scopes(instance, caller))
            return instance;
        if (may_take_over(instance, caller))
            narrower = instance;
    }
    return narrower;
}

struct usage {
    size_t count;
    struct instance *longest_idle;
};

static void count_in(struct usage *usage, struct instance *instance)
{
    usage->count++;
    if (instance_is_idle(instance) &&
        (!usage->longest_idle || instance->used_at < usage->longest_idle->used_at))
        usage->longest_idle = instance;
}

static bool evict(struct isolation_group *group, struct usage usage, const char *limit,
                  struct error *error)
{
    if (!usage.longest_idle)
        return error_set(error, "all %zu instances that limits.%s allows are busy", usage.count,
                         limit);
    /* Its subscriptions must not bring it back, or two groups would keep evicting each other. */
    if (usage.longest_idle->group != group)
        usage.longest_idle->group->used_at = 0;
    instance_end(usage.longest_idle, "it made room for another");
    return true;
}

static bool make_room_overall(struct isolation_group *group, struct error *error)
{
    struct usage children = {0};
    if (group->backend->settings->kind != BACKEND_STDIO)
        return true;
    LIST_EACH (link, &group->backend->all->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_backends);
        if (instance->backend->settings->kind == BACKEND_STDIO && !instance_is_warm_up(instance) &&
            !instance_is_unawaited_warm_up(instance))
            count_in(&children, instance);
    }
    return (int64_t)children.count < group->backend->policy->limits.children_overall ||
           evict(group, children, "childrenOverall", error);
}

static bool make_room(struct isolation_group *group, const struct principal *principal,
                      struct error *error)
{
    struct usage own = {0};
    struct usage of_user = {0};
    struct usage all = {0};
    LIST_EACH (link, &group->pool->instances) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_pool);
        if (instance->state == INSTANCE_ENDED || instance_is_warm_up(instance))
            continue;
        count_in(&all, instance);
        if (instance->principal &&
            text_equal(principal_account(instance->principal), principal_account(principal)))
            count_in(&of_user, instance);
        if (instance->group == group)
            count_in(&own, instance);
    }
    const struct limits *limits = &group->backend->policy->limits;
    if (own.count >= INSTANCES_PER_GROUP && own.longest_idle)
        return evict(group, own, "children", error);
    if ((int64_t)of_user.count >= limits->children_per_user)
        return evict(group, of_user, "childrenPerUser", error);
    if ((int64_t)all.count >= limits->children)
        return evict(group, all, "children", error);
    return make_room_overall(group, error);
}

static bool may_launch(struct isolation_group *group, const struct caller *caller,
                       struct error *error)
{
    uint64_t now = backend_now(group->backend);
    if (group->retry_at > now + TOLERABLE_WAIT_MS)
        return error_set(error, "%s; the next attempt is in %" PRIu64 " seconds",
                         group->last_failure, (group->retry_at - now) / SECOND_MS + 1);
    if (group->backend->settings->needs_user && !caller->principal.user_name)
        return error_set(error, "it is set up for each user, and a machine client has none");
    if (group->backend->settings->connection.destination && !group->connection_stamp)
        return error_set(error, "its user has not connected");
    if (caller->capabilities.length + caller->client_info.length > CLIENT_DESCRIPTION_BYTES)
        return error_set(error, "the client's capabilities and identity exceed %zu bytes",
                         CLIENT_DESCRIPTION_BYTES);
    return make_room(group, &caller->principal, error);
}

static struct instance *find_or_launch(struct isolation_group *group, const struct caller *caller,
                                       struct error *error)
{
    struct instance *instance = isolation_group_find_instance(group, caller);
    if (!instance && may_launch(group, caller, error))
        instance = instance_new(group, group->backend->settings->shared ? NULL : caller);
    if (instance)
        add_scopes(instance, caller);
    return instance;
}

struct instance *isolation_group_instance_for(struct pool *pool, const struct caller *caller,
                                              struct error *error)
{
    struct isolation_group *group = isolation_group_get(pool, &caller->principal);
    struct instance *instance = find_or_launch(group, caller, error);
    if (instance)
        instance_touch(instance);
    return instance;
}

void isolation_group_warm_up(struct pool *pool, enum era era)
{
    struct instance *instance = instance_new(isolation_group_get(pool, NULL), NULL);
    instance->wanted_era = era;
    instance->is_warming_up = true;
    instance_touch(instance);
}

void isolation_group_note_failure(struct isolation_group *group, const char *why)
{
    uint64_t wait_ms = 0;
    for (unsigned i = 0; i < group->failures && wait_ms < LONGEST_BACK_OFF_MS; i++)
        wait_ms = wait_ms ? wait_ms * 2 : FIRST_BACK_OFF_MS;
    if (wait_ms > LONGEST_BACK_OFF_MS)
        wait_ms = LONGEST_BACK_OFF_MS;
    group->failures++;
    group->retry_at = backend_now(group->backend) + wait_ms;
    free(group->last_failure);
    group->last_failure = memory_string(why);
}

static void release(struct deferred *deferred)
{
    struct isolation_group *group = CONTAINER_OF(deferred, struct isolation_group, release);
    assert(group->instances.count == 0 && group->watchers.list.count == 0);
    buffer_free(&group->key);
    free(group->last_failure);
    free(group);
}

static void end(struct isolation_group *group)
{
    watchers_end(&group->watchers);
    list_remove(&group->link);
    map_remove(&group->pool->groups, buffer_slice(&group->key));
    backend_defer(group->backend, &group->release, release);
}

/* Restarts a failed server for its subscribers, who may never make a call that would. */
static void restart_for_subscribers(struct isolation_group *group)
{
    struct error ignored;
    LIST_EACH (link, &group->watchers.list) {
        const struct watcher *watcher = watcher_of(link);
        if (watcher->watch && watcher->uris.entries.count > 0) {
            struct instance *instance = find_or_launch(group, &watcher->watch->caller, &ignored);
            if (instance)
                instance->used_at = group->used_at;
            access_doubt(group->pool);
            return;
        }
    }
}

static bool was_used_lately(const struct isolation_group *group)
{
    uint64_t idle_ms = (uint64_t)group->backend->settings->idle_seconds * SECOND_MS;
    return group->used_at != 0 && backend_now(group->backend) < group->used_at + idle_ms;
}

void isolation_groups_tick(struct pool *pool)
{
    LIST_EACH (link, &pool->busy_groups) {
        struct isolation_group *group = CONTAINER_OF(link, struct isolation_group, link);
        if (group->instances.count > 0 || backend_now(pool->backend) < group->retry_at)
            continue;
        if (was_used_lately(group) && (group->watchers.list.count > 0 || group->failures > 0)) {
            restart_for_subscribers(group);
        } else if (group->watchers.list.count > 0) {
            list_remove(link);
            list_append(&pool->dormant_groups, link);
        } else {
            end(group);
        }
    }
}

void isolation_groups_end(struct pool *pool)
{
    LIST_EACH (link, &pool->busy_groups)
        end(CONTAINER_OF(link, struct isolation_group, link));
    LIST_EACH (link, &pool->dormant_groups)
        end(CONTAINER_OF(link, struct isolation_group, link));
}
