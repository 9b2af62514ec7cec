#include "mcp/backend/backends.h"

#include "mcp/backend/bundle/subject.h"
#include "mcp/backend/channel/assertions.h"
#include "mcp/backend/channel/transfers.h"
#include "mcp/backend/kinds/bundle.h"
#include "mcp/backend/kinds/notes.h"
#include "mcp/backend/kinds/relayed.h"
#include "mcp/gate/authorize_call.h"
#include "mcp/notes/notes.h"

#include <assert.h>
#include <stdlib.h>

static const struct backend_operations *const kinds[] = {
    [BACKEND_NOTES] = &notes_operations,  [BACKEND_STDIO] = &relayed_operations,
    [BACKEND_HTTP] = &relayed_operations, [BACKEND_BUNDLE] = &bundle_operations,
    [BACKEND_ELSEWHERE] = NULL,
};

struct backends *backends_new(const struct mcp_environment *environment)
{
    struct backends *backends = memory_new(sizeof(*backends));
    backends->environment = environment;
    deferred_queue_init(&backends->deferred_queue, environment->loop);
    pthread_mutex_init(&backends->health.lock, NULL);
    backends->notes = notes_new(environment, notes_backends_announce, backends);
    backends->transfers = transfers_new(environment->loop);
    backends->assertions = assertions_new(environment);
    return backends;
}

static bool serves(const struct backend *backend, const struct service *service)
{
    return backend->service == service ||
           text_equal(backend->settings->fingerprint, service->backend.fingerprint);
}

/* NULL for a caller of an earlier policy, if a reload has since changed its service's backend. */
static struct backend *backend_of(const struct backends *backends, const struct caller *caller)
{
    struct backend *backend = map_get(&backends->by_name, slice_of(caller->service->name));
    return backend && serves(backend, caller->service) ? backend : NULL;
}

static const char *problem_of(const struct backend *backend)
{
    return backend ? backend->settings->problem : RECONFIGURED;
}

void backends_configure(struct backends *backends, const struct policy *policy)
{
    const struct policy *former = backends->policy;
    backends->policy = policy_retain(policy);
    backends->policy_count++;
    map_free(&backends->by_name);
    policy_release(former);
    budget_configure(backends->environment->budget, &policy->limits);
    transfers_reload(backends->transfers);
    LIST_EACH (link, &backends->services) {
        struct backend *backend = CONTAINER_OF(link, struct backend, link);
        const struct service *service = policy_service_named(policy, backend->service->name);
        backend->superseded |= !service || !serves(backend, service);
        if (backend->superseded)
            continue;
        backend_adopt(backend, policy, service);
        map_put(&backends->by_name, slice_of(service->name), backend);
    }
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        const struct backend_operations *kind = kinds[service->backend.kind];
        if (kind && !map_get(&backends->by_name, slice_of(service->name)))
            map_put(&backends->by_name, slice_of(service->name),
                    backend_start(backends, kind, policy, service));
    }
    /* Stopping comes last, because it calls back into the fronts. */
    LIST_EACH (link, &backends->services) {
        struct backend *backend = CONTAINER_OF(link, struct backend, link);
        if (backend->superseded)
            backend_retire(backend, policy_service_named(policy, backend->service->name)
                                        ? policy->shutdown_seconds
                                        : 0);
        else if (backend->operations->reconfigured)
            backend->operations->reconfigured(backend);
    }
}

static void free_backends(uv_handle_t *idle)
{
    struct backends *backends = CONTAINER_OF(idle, struct backends, deferred_queue.idle);
    assert(backends->services.count == 0 && backends->parked.count == 0);
    pthread_mutex_destroy(&backends->health.lock);
    policy_release(backends->policy);
    assertions_free(backends->assertions);
    free(backends);
}

static void release(struct deferred *deferred)
{
    struct backends *backends = CONTAINER_OF(deferred, struct backends, release);
    transfers_close(backends->transfers);
    uv_close((uv_handle_t *)&backends->deferred_queue.idle, free_backends);
}

void backends_close(struct backends *backends)
{
    map_free(&backends->by_name);
    LIST_EACH (link, &backends->services)
        backend_stop(CONTAINER_OF(link, struct backend, link), "postern is stopping");
    notes_free(backends->notes);
    deferred_add(&backends->deferred_queue, &backends->release, release);
}

bool backends_have_parked_calls(const struct backends *backends)
{
    return backends->parked.count > 0;
}

bool backends_health(struct backends *backends, struct arena *arena, const char *service,
                     struct backend_health *health)
{
    return health_read(&backends->health, arena, service, health);
}

void backends_look_up(struct backends *backends, struct lookup *lookup)
{
    struct backend *backend = backend_of(backends, lookup->caller);
    lookup->backend = backend;
    lookup->backend_state = NULL;
    if (problem_of(backend))
        backend_fail_lookup(lookup, problem_of(backend));
    else
        backend->operations->look_up(backend, lookup);
}

void backends_forget(struct lookup *lookup)
{
    if (lookup->backend_state)
        lookup->backend->operations->forget(lookup);
}

void backends_call(struct backends *backends, struct call *call, const struct catalogue *catalogue)
{
    struct backend *backend = backend_of(backends, &call->caller);
    call->backend = backend;
    call->backend_state = NULL;
    if (problem_of(backend))
        backend_fail_call(call, problem_of(backend));
    else
        backend->operations->call(backend, call, catalogue);
}

void backends_cancel(struct call *call)
{
    if (call->backend_state)
        call->backend->operations->cancel(call);
    assert(!call->backend_state);
}

bool backends_enter_member(struct arena *arena, struct call *call, const struct member_route *route)
{
    return subject_enter_member(arena, call, route);
}

void backends_note_result(struct backends *backends, const struct caller *of_bundle,
                          const struct call *call, struct slice result)
{
    struct backend *backend = backend_of(backends, of_bundle);
    if (backend && result.data)
        bundle_note_result(backend, call, result);
}

static bool kind_still_allows(const struct call *call, const struct caller *now)
{
    return !call->backend->operations->still_allows ||
           call->backend->operations->still_allows(call, now);
}

bool backends_still_allow(const struct call *call, const struct caller *now)
{
    if (!call->backend_state || !call->caller.in_bundle)
        return !call->backend_state || kind_still_allows(call, now);
    const struct bundle_member *member =
        service_member_named(now->service, call->caller.service->name);
    struct arena arena = {0};
    struct caller own;
    bool allowed = member && bundle_member_caller(&arena, now, member->service, &own) &&
                   authorize_caller(&own, &call->requirement) && kind_still_allows(call, &own);
    arena_free(&arena);
    return allowed;
}

void backends_notify(struct backends *backends, const struct caller *caller, const char *method,
                     struct slice params)
{
    struct backend *backend = backend_of(backends, caller);
    if (backend && backend->operations->notify)
        backend->operations->notify(backend, caller, method, params);
}

void backends_watch(struct backends *backends, struct watch *watch)
{
    if (!watch->backend_state)
        watch->backend = backend_of(backends, &watch->caller);
    if (watch->backend)
        watch->backend->operations->watch(watch->backend, watch);
}

void backends_unwatch(struct watch *watch)
{
    if (watch->backend_state)
        watch->backend->operations->unwatch(watch);
    assert(!watch->backend_state);
}

bool backends_subscribe(struct watch *watch, const char *uri)
{
    return !watch->backend_state || watch->backend->operations->subscribe(watch, uri);
}

void backends_unsubscribe(struct watch *watch, const char *uri)
{
    if (watch->backend_state)
        watch->backend->operations->unsubscribe(watch, uri);
}
