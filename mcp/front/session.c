#include "mcp/front/session.h"

#include "core/policy/scope.h"
#include "mcp/front/question.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The session keeps a URI, and so do its watch and that watch's isolation group. */
#define SUBSCRIPTION_COPIES 3
#define SUBSCRIPTION_OVERHEAD_BYTES 128

struct subscription {
    struct link link;
    char uri[];
};

static struct session *session_of(struct sink *sink)
{
    return CONTAINER_OF(sink, struct session, watch.sink);
}

static void notify(struct sink *sink, const char *method, struct slice params)
{
    outlet_request(&session_of(sink)->outlet, SLICE_ABSENT, method, params);
}

static void ask(struct sink *sink, struct question *question)
{
    struct session *session = session_of(sink);
    question_ask(session->front, &session->questions, &session->outlet, sink, session->scope,
                 question);
}

static void withdraw(struct sink *sink, struct question *question)
{
    question_withdraw(&session_of(sink)->questions, question);
}

static void stop_watching(struct session *session)
{
    if (!session->watching)
        return;
    session->watching = false;
    lease_release(&session->lease);
    questions_void(&session->questions, &session->watch.sink);
    backends_unwatch(&session->watch);
    arena_free(&session->watch_arena);
}

static void start_watching(struct session *session, const struct auth_context *auth)
{
    struct backends *backends = session->front->backends;
    session->watching = true;
    session->auth = auth_context_keep(&session->watch_arena, auth);
    session->watch.caller = front_caller(&session->watch_arena, &session->auth);
    session->watch.caller.scope = session->scope;
    session->watch.caller.era = ERA_HANDSHAKE;
    session->watch.caller.capabilities = session->initialize.capabilities;
    session->watch.caller.client_info = session->initialize.client_info;
    session->watch.backend_state = NULL;
    lease_hold(session->front->leases, &session->lease);
    backends_watch(backends, &session->watch);
    LIST_EACH (link, &session->subscriptions)
        backends_subscribe(&session->watch, CONTAINER_OF(link, struct subscription, link)->uri);
}

static void update_watch(struct session *session)
{
    if (session->watching)
        backends_watch(session->front->backends, &session->watch);
}

static void set_scope(struct session *session, const struct auth_context *auth)
{
    scope_set before = scope_parse(auth->service, session->scope);
    if (before == auth->held)
        return;
    auth_context_copy_scope(auth, &session->scope);
    session->watch.caller.scope = session->scope;
    update_watch(session);
    if (session->scope_changed)
        session->scope_changed(session, !scope_covers(auth->held, before));
}

/* The watch goes on with whatever its token still holds. */
static bool lease_allows(struct lease *lease, const struct auth_context *now)
{
    set_scope(CONTAINER_OF(lease, struct session, lease), now);
    return true;
}

static void lease_ended(struct lease *lease, struct ending ending)
{
    (void)ending;
    struct session *session = CONTAINER_OF(lease, struct session, lease);
    stop_watching(session);
    if (session->paused)
        session->paused(session);
}

void session_open(struct session *session, struct front *front)
{
    *session = (struct session){
        .front = front,
        .initialize.capabilities = SLICE("{}"),
        .watch.changes = CHANGE_TOOLS | CHANGE_PROMPTS | CHANGE_RESOURCES,
        .watch.sink = {.notify = notify, .withdraw = withdraw},
        .lease = {.auth = &session->auth, .allows = lease_allows, .end = lease_ended},
    };
    /* Until the client says otherwise it gets every log message. */
    session_set_log_level(session, LEVEL_DEBUG);
}

void session_close(struct session *session)
{
    assert(session->submissions.count == 0);
    stop_watching(session);
    for (struct link *link; (link = list_shift(&session->subscriptions));)
        free(CONTAINER_OF(link, struct subscription, link));
    holding_set(&session->holding, 0);
    buffer_free(&session->initialize_bytes);
    free(session->scope);
}

void session_initialize(struct session *session, const struct initialize_params *initialize)
{
    stop_watching(session); /* the watch borrows the capabilities */
    struct buffer *bytes = &session->initialize_bytes;
    buffer_clear(bytes);
    buffer_append(bytes, initialize->capabilities);
    buffer_append(bytes, initialize->client_info);
    size_t split = initialize->capabilities.length;
    session->initialize = (struct initialize_params){
        .revision = initialize->revision,
        .capabilities = slice_first(buffer_slice(bytes), split),
        .client_info =
            initialize->client_info.data ? slice_after(buffer_slice(bytes), split) : SLICE_ABSENT,
    };
}

void session_use(struct session *session, const struct auth_context *auth)
{
    if (!session->ready || !session->outlet.send)
        return;
    if (!session->watching) {
        set_scope(session, auth);
        start_watching(session, auth);
    } else if (!digest_equal(&session->auth.token, &auth->token)) {
        session->auth.token = auth->token;
        session->auth.expires_at = auth->expires_at;
        lease_hold(session->front->leases, &session->lease);
    }
    set_scope(session, auth);
}

void session_set_reachable(struct session *session, bool reachable)
{
    session->watch.sink.ask = reachable ? ask : NULL;
    update_watch(session);
}

void session_set_log_level(struct session *session, enum log_level level)
{
    session->log_level = level;
    session->watch.log_level = level;
    update_watch(session);
}

static struct subscription *find_subscription(struct session *session, const char *uri)
{
    LIST_EACH (link, &session->subscriptions) {
        struct subscription *subscription = CONTAINER_OF(link, struct subscription, link);
        if (strcmp(subscription->uri, uri) == 0)
            return subscription;
    }
    return NULL;
}

static size_t cost_of(const char *uri)
{
    return SUBSCRIPTION_COPIES * (strlen(uri) + SUBSCRIPTION_OVERHEAD_BYTES);
}

bool session_subscribe(struct session *session, const char *uri)
{
    if (find_subscription(session, uri))
        return true;
    if (!session->watching)
        return false;
    session->holding.share = front_account(session->front, &session->auth.principal)->share;
    if (share_problem(session->holding.share, cost_of(uri)) ||
        !backends_subscribe(&session->watch, uri))
        return false;
    holding_set(&session->holding, session->holding.bytes + cost_of(uri));
    size_t size = strlen(uri) + 1;
    struct subscription *subscription = memory_new(sizeof *subscription + size);
    memcpy(subscription->uri, uri, size);
    list_append(&session->subscriptions, &subscription->link);
    return true;
}

void session_unsubscribe(struct session *session, const char *uri)
{
    struct subscription *subscription = find_subscription(session, uri);
    if (!subscription)
        return;
    holding_set(&session->holding, session->holding.bytes - cost_of(uri));
    list_remove(&subscription->link);
    free(subscription);
    if (session->watching)
        backends_unsubscribe(&session->watch, uri);
}
