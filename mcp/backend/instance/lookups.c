#include "mcp/backend/instance/lookups.h"

#include "mcp/backend/instance/identity.h"
#include "mcp/backend/instance/instance.h"

#include <assert.h>
#include <stdlib.h>

struct waiter {
    struct link link;
    struct lookup *lookup;
};

static void wait_on(struct instance *instance, struct lookup *lookup)
{
    struct waiter *waiter = memory_new(sizeof(*waiter));
    waiter->lookup = lookup;
    lookup->backend_state = waiter;
    list_append(lookup->identity_only ? &instance->identity_lookups : &instance->tool_lookups,
                &waiter->link);
    instance_advance_soon(instance);
}

void lookup_forget(struct lookup *lookup)
{
    struct waiter *waiter = lookup->backend_state;
    assert(waiter->lookup == lookup);
    lookup->backend_state = NULL;
    list_remove(&waiter->link);
    free(waiter);
}

static struct lookup *take_first(struct list *waiters)
{
    struct link *link = list_shift(waiters);
    if (!link)
        return NULL;
    struct lookup *lookup = CONTAINER_OF(link, struct waiter, link)->lookup;
    lookup_forget(lookup);
    return lookup;
}

static struct instance *warm_up_of(struct pool *pool)
{
    const struct isolation_group *group = isolation_group_find(pool, NULL);
    if (!group || !group->instances.first)
        return NULL;
    struct instance *instance = CONTAINER_OF(group->instances.first, struct instance, in_group);
    return instance->state == INSTANCE_ENDED ? NULL : instance;
}

void lookup_start(struct pool *pool, struct lookup *lookup)
{
    const struct catalogue *known =
        lookup->identity_only ? identity_find(pool, &lookup->caller->principal) : NULL;
    if (known) {
        lookup->ready(lookup, known, NULL);
        return;
    }

    struct error error;
    struct instance *instance = lookup->identity_only ? warm_up_of(pool) : NULL;
    if (!instance)
        instance = isolation_group_instance_for(pool, lookup->caller, &error);
    if (!instance)
        backend_fail_lookup(lookup, error.message);
    else if (listing_is_fresh(instance))
        lookup->ready(lookup, &instance->catalogue, NULL);
    else
        wait_on(instance, lookup);
}

void lookups_answer(struct instance *instance, bool with_tools)
{
    struct list *waiters = with_tools ? &instance->tool_lookups : &instance->identity_lookups;
    /* Counted first: a callback may add another, which must wait for the next listing. */
    struct lookup *lookup;
    for (size_t left = waiters->count; left > 0 && (lookup = take_first(waiters)); left--)
        lookup->ready(lookup, &instance->catalogue, NULL);
}

void lookups_fail(struct instance *instance, const char *why)
{
    /* A server whose warm-up failed for lack of a user may still run for this caller. */
    bool retry = instance_is_warm_up(instance) && !instance->backend->stopped;
    struct lookup *lookup;
    while (instance->state == INSTANCE_ENDED &&
           (lookup = take_first(&instance->identity_lookups))) {
        if (retry && !instance->backend->stopped)
            lookup_start(instance->pool, lookup);
        else
            backend_fail_lookup(lookup, why);
    }
    for (size_t left = instance->tool_lookups.count;
         left > 0 && (lookup = take_first(&instance->tool_lookups)); left--)
        backend_fail_lookup(lookup, why);
}
