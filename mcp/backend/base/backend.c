#include "mcp/backend/base/backend.h"

#include "core/json/write.h"
#include "store/oauth/step_up.h"

#include <assert.h>
#include <stdlib.h>

uint64_t backend_now(const struct backend *backend)
{
    return uv_now(backend->tick.loop);
}

uint64_t backend_deadline(const struct backend *backend, int64_t seconds)
{
    return backend_now(backend) + (uint64_t)seconds * SECOND_MS;
}

void backend_defer(struct backend *backend, struct deferred *deferred,
                   void (*run)(struct deferred *deferred))
{
    deferred_add(&backend->all->deferred_queue, deferred, run);
}

void backend_record_tools(const struct backend *backend, const char *user_id,
                          const struct catalogue *catalogue)
{
    if (backend->superseded)
        return;
    struct arena arena = {0};
    struct tool_summary *tools = arena_array(&arena, catalogue->tool_count, sizeof(*tools));
    for (size_t i = 0; i < catalogue->tool_count; i++)
        tools[i] = (struct tool_summary){catalogue->tools[i].name, catalogue->tools[i].read_only};
    store_record_tools_later(backend->all->environment->store, backend->service->name, user_id,
                             (struct tool_summaries){tools, catalogue->tool_count});
    arena_free(&arena);
}

struct rpc_error backend_error(struct arena *arena, const struct service *service, const char *why)
{
    return (struct rpc_error){
        .code = RPC_INTERNAL_ERROR,
        .message = arena_format(arena, "The server behind \"%s\" failed: %s", service->name, why),
    };
}

void backend_fail_lookup(struct lookup *lookup, const char *why)
{
    assert(!lookup->backend_state);
    struct arena arena = {0};
    struct rpc_error error = backend_error(&arena, lookup->caller->service, why);
    lookup->ready(lookup, NULL, &error);
    arena_free(&arena);
}

void backend_fail_call(struct call *call, const char *why)
{
    assert(!call->backend_state);
    struct arena arena = {0};
    call->finish(call,
                 &(struct outcome){.error = backend_error(&arena, call->caller.service, why)});
    arena_free(&arena);
}

struct slice backend_server_info(struct arena *arena, const struct service *service,
                                 const char *version)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    write_text(&out, "name", service->name);
    write_text(&out, "version", version);
    write_object_end(&out);
    struct slice info = arena_slice(arena, buffer_slice(&out));
    buffer_free(&out);
    return info;
}

void backend_write_owner(struct buffer *out, const struct principal *principal)
{
    buffer_append_text(out, principal->user_id);
    buffer_append_byte(out, '\0');
    buffer_append_text(out, principal->client_id);
    buffer_append_byte(out, '\0');
}

static void stop_if_retired(struct backend *backend)
{
    if (backend_now(backend) >= backend->stop_at || !backend->operations->has_calls(backend))
        backend_stop(backend, RECONFIGURED);
    else
        backend_wake(backend, TICK_MS);
}

void backend_retire(struct backend *backend, int64_t seconds)
{
    if (backend->stopped)
        return;
    if (backend->stop_at == 0 || backend_deadline(backend, seconds) < backend->stop_at)
        backend->stop_at = backend_deadline(backend, seconds);
    stop_if_retired(backend);
}

static void tick(uv_timer_t *timer)
{
    struct backend *backend = CONTAINER_OF(timer, struct backend, tick);
    if (backend->operations->tick(backend))
        backend_wake(backend, TICK_MS);
    if (backend->superseded && !backend->stopped)
        stop_if_retired(backend);
}

void backend_wake(struct backend *backend, uint64_t delay_ms)
{
    bool soon_enough = uv_is_active((uv_handle_t *)&backend->tick) &&
                       uv_timer_get_due_in(&backend->tick) <= delay_ms;
    if (!backend->stopped && !soon_enough)
        uv_timer_start(&backend->tick, tick, delay_ms, 0);
}

void backend_adopt(struct backend *backend, const struct policy *policy,
                   const struct service *service)
{
    const struct policy *previous = backend->policy;
    backend->policy = policy_retain(policy);
    backend->service = service;
    backend->settings = &service->backend;
    if (previous)
        policy_release(previous);
}

struct backend *backend_start(struct backends *all, const struct backend_operations *operations,
                              const struct policy *policy, const struct service *service)
{
    const struct mcp_environment *environment = all->environment;
    struct backend *backend = memory_new(operations->size);
    backend->operations = operations;
    backend->all = all;
    backend_adopt(backend, policy, service);
    backend->health = health_add(&all->health, service->name);
    uv_timer_init(environment->loop, &backend->tick);
    list_append(&all->services, &backend->link);
    if (service->backend.problem)
        health_note_failure(backend->health, service->backend.problem,
                            clock_seconds(environment->clock));
    operations->start(backend);
    return backend;
}

static void free_backend(uv_handle_t *tick)
{
    struct backend *backend = CONTAINER_OF(tick, struct backend, tick);
    assert(backend->announcing.count == 0);
    backend->operations->release(backend);
    policy_release(backend->policy);
    free(backend);
}

static void release(struct deferred *deferred)
{
    struct backend *backend = CONTAINER_OF(deferred, struct backend, release);
    list_remove(&backend->link);
    health_remove(backend->health);
    uv_close((uv_handle_t *)&backend->tick, free_backend);
}

void backend_stop(struct backend *backend, const char *why)
{
    if (backend->stopped)
        return;
    backend->stopped = true;
    uv_timer_stop(&backend->tick);
    backend->operations->stop(backend, why);
    backend_defer(backend, &backend->release, release);
}
