#include "mcp/backend/instance/access.h"

#include "mcp/backend/instance/instance.h"
#include "mcp/rows/queries.h"

/* By then the leases have ended its calls, which tells both the clients and the server why. */
#define GRACE_MS 1000

/* A grant for the service, or one for a bundle that has a scope of the service. */
static enum store_result find_grant(struct pool *pool, const struct service *service,
                                    const struct principal *principal)
{
    const struct policy *policy = pool->backend->all->policy;
    enum store_result found = STORE_NOT_FOUND;
    for (size_t i = 0; i < policy->service_count && found == STORE_NOT_FOUND; i++) {
        const struct service *granted = &policy->services[i];
        if (granted == service || (service_member_named(granted, service->name) &&
                                   service_scopes_allowed(granted, principal)))
            found = reading_has_grant(&pool->access_reading, principal, granted->binding,
                                      service->name);
    }
    return found;
}

/* The principal as it is today. STORE_NOT_FOUND if it may no longer use the service. */
static enum store_result find_again(const struct instance *instance, struct arena *arena,
                                    struct principal *today)
{
    const struct backend *backend = instance->backend;
    struct reading *reading = &instance->pool->access_reading;
    /* A superseded backend's own service says who was allowed before the reload. */
    const struct service *service =
        policy_service_named(backend->all->policy, backend->service->name);
    if (!service)
        return STORE_NOT_FOUND;
    *today = *instance->principal;
    if (today->user_id) {
        struct user user;
        enum store_result found = reading_find_user_by_id(reading, arena, today->user_id, &user);
        if (found != STORE_OK)
            return found;
        *today = user_principal(&user, today->client_id);
        if (user.disabled || !service_scopes_allowed(service, today))
            return STORE_NOT_FOUND;
    }
    /* With no client it may be `postern stdio`, which has no grant. */
    return today->client_id ? find_grant(instance->pool, service, today) : STORE_OK;
}

static void withdraw(struct instance *instance)
{
    uint64_t now = backend_now(instance->backend);
    if (instance->withdrawn_at == 0)
        instance->withdrawn_at = now;
    if (now < instance->withdrawn_at + GRACE_MS)
        return;
    instance->group->used_at = 0; /* or its subscriptions would bring it back */
    instance_end(instance, "access to it was withdrawn");
}

static void follow_groups(struct instance *instance, struct arena *arena, struct strings groups)
{
    char *names = strings_join(arena, groups, " ");
    if (text_equal(names, strings_join(arena, instance->principal->groups, " ")))
        return;
    arena_free(&instance->groups_arena);
    instance->principal->groups = strings_split(&instance->groups_arena, names);

    struct channel *channel = instance->channel;
    if (!channel || !channel->reidentify)
        return;
    if (!channel->reidentify(channel)) {
        instance_end(instance, "the user's groups have changed");
        return;
    }
    listing_invalidate(instance);
    subscriptions_invalidate(instance);
}

/* False if it has to be looked at again. */
static bool check(struct instance *instance)
{
    if (!instance->principal || instance->state == INSTANCE_ENDED)
        return true;
    struct arena arena = {0};
    struct principal today;
    enum store_result found = find_again(instance, &arena, &today);
    if (found == STORE_OK) {
        instance->withdrawn_at = 0;
        follow_groups(instance, &arena, today.groups);
    } else if (found == STORE_NOT_FOUND) {
        withdraw(instance);
    }
    arena_free(&arena);
    return found == STORE_OK;
}

void access_start(struct pool *pool)
{
    pool->policy_count = pool->backend->all->policy_count;
    if (reading_epoch(&pool->access_reading, &pool->access_epoch) != STORE_OK)
        access_doubt(pool);
    reading_end(&pool->access_reading);
}

void access_doubt(struct pool *pool)
{
    pool->access_epoch = -1;
}

static void check_all(struct pool *pool)
{
    const struct backend *backend = pool->backend;
    int64_t epoch;
    if (pool->instances.count == 0 || backend->settings->shared ||
        reading_epoch(&pool->access_reading, &epoch) != STORE_OK ||
        (epoch == pool->access_epoch && backend->all->policy_count == pool->policy_count))
        return;
    bool settled = true;
    LIST_EACH (link, &pool->instances)
        settled &= check(CONTAINER_OF(link, struct instance, in_pool));
    if (settled) {
        pool->access_epoch = epoch;
        pool->policy_count = backend->all->policy_count;
    }
}

void access_check(struct pool *pool)
{
    check_all(pool);
    if (!reading_is_waiting(&pool->access_reading))
        reading_end(&pool->access_reading);
}
