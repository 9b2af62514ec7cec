#include "mcp/backend/instance/lookups.h"

#include "mcp/backend/base/unconnected.h"
#include "mcp/backend/instance/connection.h"
#include "mcp/backend/instance/identity.h"

#include <assert.h>
#include <stdlib.h>

#define NO_DATABASE "postern's database cannot say whether you are connected"

struct waiter {
    struct link link;
    struct lookup *lookup;
    struct pool *pool; /* these two while it waits for the store */
    struct reading reading;
};

static void wait_on(struct instance *instance, struct lookup *lookup)
{
    struct waiter *waiter = memory_new(sizeof(*waiter));
    waiter->lookup = lookup;
    lookup->backend_state = waiter;
    list_append(lookup->identity_only ? &instance->identity_lookups : &instance->tool_lookups,
                &waiter->link);
    instance_advance_soon(instance);
    if (instance->state == INSTANCE_QUEUED)
        pool_launch_soon(instance->pool);
}

void lookup_forget(struct lookup *lookup)
{
    struct waiter *waiter = lookup->backend_state;
    assert(waiter->lookup == lookup);
    lookup->backend_state = NULL;
    list_remove(&waiter->link);
    reading_end(&waiter->reading);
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

/* One that has yet to say who the server is or, `with_tools`, to list its tools. */
static struct instance *warm_up_of(struct pool *pool, bool with_tools)
{
    const struct isolation_group *group = isolation_group_find(pool, NULL);
    for (struct link *link = group ? group->instances.first : NULL; link; link = link->next) {
        struct instance *instance = CONTAINER_OF(link, struct instance, in_group);
        if (instance->state == INSTANCE_QUEUED || instance->state == INSTANCE_STARTING ||
            (with_tools && instance->state == INSTANCE_READY && instance->listing.listed_at == 0))
            return instance;
    }
    return NULL;
}

/* Answers with the tools that are known, or waits for the warm-up's, unless a child is running. */
static bool spare_launch(struct pool *pool, struct lookup *lookup)
{
    const struct caller *caller = lookup->caller;
    struct isolation_group *group = isolation_group_find(pool, &caller->principal);
    const struct instance *own = group ? isolation_group_find_instance(group, caller) : NULL;
    if (pool->backend->settings->kind != BACKEND_STDIO || (own && own->state == INSTANCE_READY))
        return false;
    const struct catalogue *identity = identity_find(pool, caller);
    struct catalogue known = identity ? *identity : (struct catalogue){0};
    if (identity && known_tools_find(pool, caller, &known)) {
        lookup->ready(lookup, &known, NULL);
        return true;
    }
    struct instance *warm_up = own ? NULL : warm_up_of(pool, true);
    if (warm_up)
        wait_on(warm_up, lookup);
    return warm_up != NULL;
}

static void lookup_start(struct pool *pool, struct lookup *lookup)
{
    if (lookup->takes_known_tools && spare_launch(pool, lookup))
        return;
    const struct catalogue *known =
        lookup->identity_only ? identity_find(pool, lookup->caller) : NULL;
    if (known) {
        lookup->ready(lookup, known, NULL);
        return;
    }

    struct error error;
    struct instance *instance = lookup->identity_only ? warm_up_of(pool, false) : NULL;
    if (!instance)
        instance = isolation_group_instance_for(pool, lookup->caller, &error);
    if (!instance)
        backend_fail_lookup(lookup, error.message);
    else if (lookup->identity_only ? instance->state == INSTANCE_READY : listing_is_fresh(instance))
        lookup->ready(lookup, &instance->catalogue, NULL);
    else
        wait_on(instance, lookup);
}

static void start_if_connected(struct reading *reading)
{
    struct waiter *waiter = CONTAINER_OF(reading, struct waiter, reading);
    struct lookup *lookup = waiter->lookup;
    struct pool *pool = waiter->pool;
    enum connection_state state =
        connection_check(isolation_group_get(pool, &lookup->caller->principal), reading);
    if (reading_is_waiting(reading))
        return;
    lookup_forget(lookup);
    if (state == CONNECTION_PRESENT)
        lookup_start(pool, lookup);
    else if (state == CONNECTION_MISSING)
        unconnected_look_up(lookup);
    else
        backend_fail_lookup(lookup, NO_DATABASE);
}

static void read_connection(struct pool *pool, struct lookup *lookup, bool takes_last_epoch)
{
    struct waiter *waiter = memory_new(sizeof(*waiter));
    *waiter = (struct waiter){.lookup = lookup, .pool = pool};
    waiter->reading = (struct reading){
        .environment = pool->backend->all->environment,
        .ready = start_if_connected,
        .subject = lookup->caller->principal.user_id,
        .takes_last_epoch = takes_last_epoch,
    };
    lookup->backend_state = waiter;
    list_append(&pool->lookups, &waiter->link);
    start_if_connected(&waiter->reading);
}

/* The gate has had the epoch read since the request arrived. */
void lookup_begin(struct pool *pool, struct lookup *lookup)
{
    if (pool->backend->settings->connection.destination)
        read_connection(pool, lookup, true);
    else
        lookup_start(pool, lookup);
}

void lookups_fail_unread(struct pool *pool, const char *why)
{
    for (struct lookup *lookup; (lookup = take_first(&pool->lookups));)
        backend_fail_lookup(lookup, why);
}

void lookups_answer(struct instance *instance, bool with_tools)
{
    struct list *waiters = with_tools ? &instance->tool_lookups : &instance->identity_lookups;
    /* Counted first: a callback may add another, which must wait for the next listing. */
    struct lookup *lookup;
    for (size_t left = waiters->count; left > 0 && (lookup = take_first(waiters)); left--) {
        /* The caller may need the warm-up of the other era. */
        if (instance_is_warm_up(instance))
            lookup_start(instance->pool, lookup);
        else if (!with_tools && instance->connection_stamp)
            lookup->ready(lookup, identity_of(instance), NULL);
        else
            lookup->ready(lookup, &instance->catalogue, NULL);
    }
}

void lookups_restart(struct instance *instance)
{
    struct list *lists[] = {&instance->identity_lookups, &instance->tool_lookups};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct lookup *lookup;
        for (size_t left = lists[i]->count; left > 0 && (lookup = take_first(lists[i])); left--)
            read_connection(instance->pool, lookup, false);
    }
}

/* A server whose warm-up failed for lack of a user may still run for this caller. */
static void fail_or_retry(struct instance *instance, struct lookup *lookup, const char *why)
{
    if (instance_is_warm_up(instance) && !instance->backend->stopped)
        lookup_start(instance->pool, lookup);
    else
        backend_fail_lookup(lookup, why);
}

void lookups_fail(struct instance *instance, const char *why)
{
    struct lookup *lookup;
    while (instance->state == INSTANCE_ENDED && (lookup = take_first(&instance->identity_lookups)))
        fail_or_retry(instance, lookup, why);
    for (size_t left = instance->tool_lookups.count;
         left > 0 && (lookup = take_first(&instance->tool_lookups)); left--)
        fail_or_retry(instance, lookup, why);
}
