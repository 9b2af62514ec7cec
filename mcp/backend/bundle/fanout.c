#include "mcp/backend/bundle/fanout.h"

#include "core/json/write.h"
#include "mcp/backend/backends.h"

#include <assert.h>
#include <stdlib.h>

struct part *part_of(const struct link *link)
{
    return CONTAINER_OF(link, struct part, link);
}

struct fanout *fanout_new(struct bundle *bundle, const struct caller *caller,
                          void (*ended)(struct fanout *fanout, const char *why))
{
    struct fanout *fanout = memory_new(sizeof(*fanout));
    fanout->bundle = bundle;
    fanout->caller = caller;
    fanout->ended = ended;
    fanout->started_at = backend_now(&bundle->backend);
    fanout->open = 1; /* until fanout_wait() */
    list_append(&bundle->fanouts, &fanout->link);
    return fanout;
}

struct part *fanout_add(struct fanout *fanout, const struct bundle_member *member)
{
    struct caller caller;
    if (fanout->stopped ||
        !bundle_member_caller(&fanout->arena, fanout->caller, member->service, &caller))
        return NULL;
    struct part *part = arena_new(&fanout->arena, sizeof(*part));
    part->fanout = fanout;
    part->member = member;
    part->caller = caller;
    list_append(&fanout->parts, &part->link);
    fanout->open++;
    return part;
}

static void close_one(struct fanout *fanout)
{
    assert(fanout->open > 0);
    if (--fanout->open == 0)
        fanout_end(fanout, NULL);
}

void fanout_wait(struct fanout *fanout)
{
    close_one(fanout);
    if (!fanout->stopped && fanout->has_waited_enough)
        backend_wake(&fanout->bundle->backend, TICK_MS);
}

static void release(struct deferred *deferred)
{
    struct fanout *fanout = CONTAINER_OF(deferred, struct fanout, release);
    LIST_EACH (link, &fanout->parts)
        buffer_free(&part_of(link)->kept);
    holding_set(&fanout->holding, 0);
    arena_free(&fanout->arena);
    free(fanout);
}

void fanout_stop(struct fanout *fanout)
{
    if (fanout->stopped)
        return;
    fanout->stopped = true;
    list_remove(&fanout->link);
    LIST_EACH (link, &fanout->parts) {
        backends_forget(&part_of(link)->lookup);
        backends_cancel(&part_of(link)->call);
    }
    backend_defer(&fanout->bundle->backend, &fanout->release, release);
}

void fanout_end(struct fanout *fanout, const char *why)
{
    if (fanout->stopped)
        return;
    fanout_stop(fanout);
    if (fanout->call)
        fanout->call->backend_state = NULL;
    fanout->ended(fanout, why);
}

uint64_t fanout_age_ms(const struct fanout *fanout)
{
    return backend_now(&fanout->bundle->backend) - fanout->started_at;
}

static struct fanout *first_due(struct bundle *bundle)
{
    LIST_EACH (link, &bundle->fanouts) {
        struct fanout *fanout = CONTAINER_OF(link, struct fanout, link);
        if (fanout->has_waited_enough && fanout->has_waited_enough(fanout))
            return fanout;
    }
    return NULL;
}

void fanouts_tick(struct bundle *bundle)
{
    for (struct fanout *fanout; (fanout = first_due(bundle));)
        fanout_end(fanout, NULL);
}

void part_finish(struct part *part)
{
    assert(part->state == PART_OPEN);
    part->state = PART_DONE;
    close_one(part->fanout);
}

void part_fail(struct part *part, const struct rpc_error *error)
{
    assert(part->state == PART_OPEN);
    struct arena *arena = &part->fanout->arena;
    part->state = PART_FAILED;
    part->error = (struct rpc_error){error->code, arena_string(arena, error->message),
                                     arena_slice(arena, error->data)};
    close_one(part->fanout);
}

bool part_may_keep(struct part *part, size_t bytes)
{
    struct fanout *fanout = part->fanout;
    struct holding *holding = &fanout->holding;
    if (bytes <= SMALL_MESSAGE_BYTES && !holding->share)
        return true;
    holding->share =
        budget_share(fanout->bundle->backend.all->environment->budget, &part->caller.principal);
    const char *problem = share_problem(holding->share, bytes);
    if (problem)
        part_fail(part, &(struct rpc_error){.code = RPC_INTERNAL_ERROR, .message = problem});
    else
        holding_set(holding, holding->bytes + bytes);
    return !problem;
}

static void lookup_ready(struct lookup *lookup, const struct catalogue *catalogue,
                         const struct rpc_error *error)
{
    struct part *part = CONTAINER_OF(lookup, struct part, lookup);
    if (catalogue)
        part->found(part, catalogue);
    else
        part_fail(part, error);
}

void part_look_up(struct part *part, enum part_need need, part_found *found)
{
    part->found = found;
    part->lookup = (struct lookup){
        .caller = &part->caller,
        .identity_only = need == NEED_IDENTITY,
        .takes_known_tools = need == NEED_KNOWN_TOOLS,
        .ready = lookup_ready,
    };
    backends_look_up(part->fanout->bundle->backend.all, &part->lookup);
}

static struct call *client_call(struct sink *sink)
{
    return CONTAINER_OF(sink, struct part, call.sink)->fanout->call;
}

/* The front acknowledges a subscription once, for all members. */
static void notify(struct sink *sink, const char *method, struct slice params)
{
    struct call *call = client_call(sink);
    if (call && !text_equal(method, "notifications/subscriptions/acknowledged"))
        call->sink.notify(&call->sink, method, params);
}

static void ask(struct sink *sink, struct question *question)
{
    bundle_pass_question(&client_call(sink)->sink, question);
}

static void withdraw(struct sink *sink, struct question *question)
{
    client_call(sink)->sink.withdraw(&client_call(sink)->sink, question);
}

static void call_finished(struct call *call, const struct outcome *outcome)
{
    struct part *part = CONTAINER_OF(call, struct part, call);
    part->answered(part, outcome);
}

void part_call(struct part *part, const char *method, struct slice params, part_answered *answered)
{
    const struct call *client = part->fanout->call;
    part->answered = answered;
    part->call = (struct call){
        .caller = part->caller,
        .method = method,
        .params = params,
        .log_level = client ? client->log_level : LEVEL_NONE,
        .requirement.scopes = SCOPE_READ,
        .sink = {notify, client && client->sink.ask ? ask : NULL, withdraw},
        .finish = call_finished,
    };
    backends_call(part->fanout->bundle->backend.all, &part->call, NULL);
}

void part_list(struct part *part, const char *method, struct slice cursor, part_answered *answered)
{
    if (!part_may_keep(part, cursor.length))
        return;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_span(&params, "cursor", cursor);
    write_object_end(&params);
    struct slice kept = arena_slice(&part->fanout->arena, buffer_slice(&params));
    buffer_free(&params);
    part_call(part, method, kept, answered);
}
