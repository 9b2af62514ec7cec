/*
 * The notebook speaks the per-request era. Its calls go through a relay all the same, which asks
 * its question of a handshake client and seals its requestState.
 */
#include "mcp/backend/kinds/notes.h"

#include "core/base/encoding.h"
#include "core/json/write.h"
#include "mcp/backend/base/watcher.h"
#include "mcp/backend/relay/outbound.h"
#include "mcp/backend/relay/tasks.h"
#include "mcp/notes/notes.h"

#include <assert.h>
#include <stdlib.h>

struct notes_backend {
    struct backend backend;
    struct relays relays;
    struct map users_by_id;
    struct list users;
    struct arena arena; /* holds the users */
};

/* A user who has watched this service at some time. */
struct notes_user {
    struct link link;
    struct watchers watchers;
};

/* One round of a relay, while the notebook has it. */
struct notes_round {
    struct call call;
    struct relay *relay;
    struct buffer params;
};

static struct notes_backend *notes_of(struct backend *backend)
{
    assert(backend->operations == &notes_operations);
    return CONTAINER_OF(backend, struct notes_backend, backend);
}

static void free_round(struct notes_round *round)
{
    buffer_free(&round->params);
    free(round);
}

static void round_finished(struct call *call, const struct outcome *outcome)
{
    struct notes_round *round = CONTAINER_OF(call, struct notes_round, call);
    round->relay->target_state = NULL;
    relay_take_outcome(round->relay, outcome);
    free_round(round);
}

static void round_notified(struct sink *sink, const char *method, struct slice params)
{
    struct call *call = CONTAINER_OF(sink, struct notes_round, call.sink)->relay->call;
    call->sink.notify(&call->sink, method, params);
}

static void submit_round(struct relay *relay, const struct catalogue *catalogue)
{
    if (!tasks_are_usable(relay, NULL, &relay->call->caller)) {
        tasks_refuse(relay, catalogue);
        return;
    }
    const struct call *call = relay->call;
    struct notes_round *round = memory_new(sizeof(*round));
    round->relay = relay;
    round->call = *call;
    round->call.sink = (struct sink){.notify = round_notified};
    round->call.finish = round_finished;
    round->call.backend_state = NULL;
    if (call->caller.era == ERA_HANDSHAKE && !call->sink.ask)
        round->call.caller.capabilities = SLICE("{}");
    relay->era = ERA_PER_REQUEST;
    if (relay->rounds > 0 || relay->fields.state.data || relay->fields.responses.data) {
        write_object(&round->params, NULL);
        outbound_write_members(&round->params, relay);
        write_object_end(&round->params);
        round->call.params = buffer_slice(&round->params);
    }
    relay->target_state = round;
    relay->call->only_reads = notes_only_reads(call);
    notes_call(relay->backend->all->notes, &round->call);
}

static void cancel_round(struct relay *relay, const char *reason)
{
    (void)reason;
    struct notes_round *round = relay->target_state;
    if (!round)
        return;
    relay->target_state = NULL;
    notes_cancel(relay->backend->all->notes, &round->call);
    free_round(round);
}

static void start(struct backend *backend)
{
    static const struct relay_target notebook = {submit_round, cancel_round};
    notes_of(backend)->relays = (struct relays){.backend = backend, .target = &notebook};
    health_note_instances(backend->health, 1, 0);
    backend_record_tools(backend, NULL, notes_catalogue(backend->all->notes));
}

static void look_up(struct backend *backend, struct lookup *lookup)
{
    lookup->ready(lookup, notes_catalogue(backend->all->notes), NULL);
}

static void start_call(struct backend *backend, struct call *call,
                       const struct catalogue *catalogue)
{
    relay_start(&notes_of(backend)->relays, call, catalogue);
}

static void start_watch(struct backend *backend, struct watch *watch)
{
    if (watch->backend_state)
        return;
    struct notes_backend *notes = notes_of(backend);
    const char *user_id = watch->caller.principal.user_id;
    struct slice key = slice_of(user_id ? user_id : "");
    struct notes_user *user = map_get(&notes->users_by_id, key);
    if (!user) {
        user = arena_new(&notes->arena, sizeof(*user));
        user->watchers.backend = backend;
        map_put(&notes->users_by_id, key, user);
        list_append(&notes->users, &user->link);
    }
    watcher_start(&user->watchers, watch);
}

/* Clients differ in which characters of a title they escape. */
static bool is_same_note(const char *a, const char *b)
{
    struct buffer first = {0};
    struct buffer second = {0};
    bool same = percent_decode(&first, slice_of(a), false) &&
                percent_decode(&second, slice_of(b), false) &&
                slice_equal(buffer_slice(&first), buffer_slice(&second));
    buffer_free(&first);
    buffer_free(&second);
    return same;
}

/* The watcher is told of the note under the URI that it subscribed to. */
static void announce_update(const struct watcher *watcher, const char *uri)
{
    const struct link *entry = watcher->uris.entries.first;
    while (entry && !is_same_note(CONTAINER_OF(entry, struct uri_entry, link)->uri, uri))
        entry = entry->next;
    if (!entry)
        return;
    struct buffer params = {0};
    write_object(&params, NULL);
    write_text(&params, "uri", CONTAINER_OF(entry, struct uri_entry, link)->uri);
    write_object_end(&params);
    watcher->watch->sink.notify(&watcher->watch->sink, "notifications/resources/updated",
                                buffer_slice(&params));
    buffer_free(&params);
}

void notes_backends_announce(void *context, const char *user_id, const char *uri, bool listed)
{
    struct backends *backends = context;
    LIST_EACH (link, &backends->services) {
        struct backend *backend = CONTAINER_OF(link, struct backend, link);
        struct notes_user *user = backend->operations == &notes_operations
                                      ? map_get(&notes_of(backend)->users_by_id, slice_of(user_id))
                                      : NULL;
        if (!user)
            continue;
        if (listed)
            watchers_note_change(&user->watchers, CHANGE_RESOURCES);
        LIST_EACH (watching, &user->watchers.list)
            announce_update(watcher_of(watching), uri);
    }
}

static bool has_calls(struct backend *backend)
{
    return notes_of(backend)->relays.open.count > 0;
}

static bool tick(struct backend *backend)
{
    watchers_announce(backend);
    return relays_tick(&notes_of(backend)->relays);
}

static void stop(struct backend *backend, const char *why)
{
    relays_abort(&notes_of(backend)->relays, why);
    LIST_EACH (link, &notes_of(backend)->users)
        watchers_end(&CONTAINER_OF(link, struct notes_user, link)->watchers);
}

static void release(struct backend *backend)
{
    struct notes_backend *notes = notes_of(backend);
    relays_free(&notes->relays);
    map_free(&notes->users_by_id);
    arena_free(&notes->arena);
}

const struct backend_operations notes_operations = {
    .size = sizeof(struct notes_backend),
    .start = start,
    .look_up = look_up,
    .call = start_call,
    .cancel = relay_cancel_call,
    .watch = start_watch,
    .unwatch = watcher_unwatch,
    .subscribe = watcher_subscribe,
    .unsubscribe = watcher_unsubscribe,
    .has_calls = has_calls,
    .tick = tick,
    .stop = stop,
    .release = release,
};
