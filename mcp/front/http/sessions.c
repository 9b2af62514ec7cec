#include "mcp/front/http/sessions.h"

#include "core/crypto/random.h"
#include "core/json/write.h"
#include "mcp/front/submission.h"
#include "mcp/rows/queries.h"

#include <assert.h>
#include <stdlib.h>

#define SEAL_PURPOSE "mcp-session"
#define LOOK_MS 500

/* Long, because many clients never recover from a 404. */
#define LIFETIME_SECONDS (INT64_C(90) * 24 * 60 * 60)

/* The binding and the user id contain no space, so different owners give different strings. */
static const char *owner_of(struct arena *arena, const struct auth_context *auth)
{
    const struct principal *principal = &auth->principal;
    const char *parts[] = {auth->service->binding, principal->user_id, principal->client_id};
    return strings_join(arena, (struct strings){parts, COUNT_OF(parts)}, " ");
}

static struct slice grant_key(const int64_t *grant_id)
{
    return (struct slice){(const char *)grant_id, sizeof *grant_id};
}

static void free_session(struct http_session *session)
{
    assert(!session->session.submissions.first);
    if (session->id)
        map_remove(&session->sessions->by_id, slice_of(session->id));
    else
        map_remove(&session->sessions->by_grant, grant_key(&session->grant_id));
    list_remove(&session->link);
    session_close(&session->session);
    streams_close(&session->streams);
    arena_free(&session->arena);
    free(session);
}

static bool is_idle(const struct http_session *session)
{
    return !session->session.submissions.first && session->streams.connected == 0;
}

/* STORE_OK unless another replica has ended the session. */
static enum store_result check_still_open(struct http_session *session, struct reading *reading)
{
    int64_t epoch = 0;
    if (!store_is_remote(reading->environment->store))
        return STORE_OK;
    enum store_result result = reading_epoch(reading, &epoch);
    if (result != STORE_OK || epoch <= session->open_at_epoch)
        return result;
    enum store_result ended = reading_find_ended_session(reading, session->nonce);
    if (ended != STORE_NOT_FOUND)
        return ended == STORE_OK ? STORE_NOT_FOUND : ended;
    session->open_at_epoch = epoch;
    return STORE_OK;
}

static void look_later(struct sessions *sessions);

/* An idle session is checked by its next request. */
static void look_for_ended(struct reading *reading)
{
    struct sessions *sessions = CONTAINER_OF(reading, struct sessions, reading);
    LIST_EACH (account, &sessions->front->all_accounts) {
        LIST_EACH (link, &CONTAINER_OF(account, struct account, link)->sessions) {
            struct http_session *session = CONTAINER_OF(link, struct http_session, link);
            if (session->id && !is_idle(session) &&
                check_still_open(session, reading) == STORE_NOT_FOUND)
                sessions_end(sessions, session->id);
        }
    }
    if (reading_is_waiting(reading))
        return;
    reading_end(reading);
    look_later(sessions);
}

static void look_is_due(struct deadline *deadline)
{
    look_for_ended(&CONTAINER_OF(deadline, struct sessions, next_look)->reading);
}

static void look_later(struct sessions *sessions)
{
    deadline_set(&sessions->front->deadlines, &sessions->next_look, LOOK_MS, look_is_due);
}

void sessions_open(struct sessions *sessions, struct front *front)
{
    sessions->front = front;
    sessions->reading = (struct reading){
        .environment = front->environment,
        .ready = look_for_ended,
        .takes_last_epoch = true,
        .outlasts_failover = true,
    };
    if (store_is_remote(front->environment->store))
        look_later(sessions);
}

/*
 * Evicts the least recently used idle sessions. A session in use stays, and limits.calls_per_user
 * bounds how many of those there are.
 */
static void make_room(struct account *account, const struct auth_context *auth)
{
    LIST_EACH (link, &account->sessions) {
        struct http_session *session = CONTAINER_OF(link, struct http_session, link);
        if ((int64_t)account->sessions.count < auth->policy->limits.sessions_per_user)
            return;
        if (is_idle(session))
            free_session(session);
    }
}

static struct http_session *session_new(struct sessions *sessions, const struct auth_context *auth)
{
    struct account *account = front_account(sessions->front, &auth->principal);
    make_room(account, auth);
    struct http_session *session = memory_new(sizeof *session);
    session_open(&session->session, sessions->front);
    session->sessions = sessions;
    session->streams.session = &session->session;
    session->streams.replay.limit = (size_t)auth->policy->limits.replay_bytes;
    session->streams.replay.holding.share = account->share;
    list_append(&account->sessions, &session->link);
    return session;
}

static struct http_session *touch(struct http_session *session)
{
    struct list *list = session->link.list;
    list_remove(&session->link);
    list_append(list, &session->link);
    return session;
}

static void send_standalone(struct outlet *outlet, struct buffer *message)
{
    streams_send_standalone(&CONTAINER_OF(outlet, struct http_session, session.outlet)->streams,
                            message);
}

/*
 * Without a watch on the backend the stream would stay silent, so it is closed. When the client
 * reconnects, it gets both again.
 */
static void paused(struct session *session)
{
    streams_hang_up_standalone(&CONTAINER_OF(session, struct http_session, session)->streams);
}

static void scope_changed(struct session *session, bool narrowed)
{
    streams_apply_scope(&CONTAINER_OF(session, struct http_session, session)->streams, narrowed);
}

/* What an id carries. */
struct claims {
    const char *nonce;
    int64_t expires_at;
    struct initialize_params initialize;
};

static struct slice write_claims(struct arena *arena, int64_t now,
                                 const struct initialize_params *initialize)
{
    struct buffer out = {0};
    write_object(&out, NULL);
    write_text(&out, "nonce", random_id(arena, ""));
    write_integer(&out, "exp", now + LIFETIME_SECONDS);
    write_members(&out, initialize_params_abridge(arena, initialize), NULL);
    write_object_end(&out);
    struct slice payload = arena_slice(arena, buffer_slice(&out));
    buffer_free(&out);
    return payload;
}

static bool read_claims(struct arena *arena, struct slice payload, struct claims *claims)
{
    struct slice object = payload.data ? json_scan(payload, NULL) : SLICE_ABSENT;
    claims->nonce = span_text(arena, span_get(object, "nonce"));
    return claims->nonce && span_integer(span_get(object, "exp"), &claims->expires_at) &&
           !rpc_failed(initialize_params_read(arena, object, &claims->initialize));
}

static struct http_session *cache_session(struct sessions *sessions,
                                          const struct auth_context *auth, const char *id,
                                          const char *owner, const struct claims *claims)
{
    struct http_session *session = session_new(sessions, auth);
    session->id = arena_string(&session->arena, id);
    session->owner = arena_string(&session->arena, owner);
    session->nonce = arena_string(&session->arena, claims->nonce);
    session->expires_at = claims->expires_at;
    session->session.outlet.send = send_standalone;
    session->session.paused = paused;
    session->session.scope_changed = scope_changed;
    session_initialize(&session->session, &claims->initialize);
    map_put(&sessions->by_id, slice_of(id), session);
    return session;
}

/* The session is built from the claims in its id, so it is the same before and after a restart. */
struct http_session *sessions_create(struct sessions *sessions, const struct auth_context *auth,
                                     const struct initialize_params *initialize)
{
    const struct mcp_environment *environment = sessions->front->environment;
    struct arena arena = {0};
    const char *owner = owner_of(&arena, auth);
    struct slice payload = write_claims(&arena, clock_seconds(environment->clock), initialize);
    const char *id = seal(environment->sealer, &arena, SEAL_PURPOSE, slice_of(owner), payload);
    struct claims claims = {0};
    read_claims(&arena, payload, &claims);
    session_initialize(&sessions_for_grant(sessions, auth)->session, &claims.initialize);
    struct http_session *session = cache_session(sessions, auth, id, owner, &claims);
    arena_free(&arena);
    return session;
}

enum store_result sessions_find(struct sessions *sessions, struct reading *reading,
                                struct arena *arena, const struct auth_context *auth,
                                const char *id, struct http_session **session)
{
    const struct mcp_environment *environment = sessions->front->environment;
    const char *owner = owner_of(arena, auth);
    int64_t now = clock_seconds(environment->clock);
    struct http_session *known = map_get(&sessions->by_id, slice_of(id));
    if (known) {
        if (!text_equal(known->owner, owner) || known->expires_at <= now)
            return STORE_NOT_FOUND;
        enum store_result open = check_still_open(known, reading);
        if (open == STORE_OK)
            *session = touch(known);
        return open;
    }

    struct slice payload =
        unseal(environment->sealer, arena, SEAL_PURPOSE, slice_of(owner), slice_of(id));
    struct claims claims;
    if (!read_claims(arena, payload, &claims) || claims.expires_at <= now)
        return STORE_NOT_FOUND;
    enum store_result ended = reading_find_ended_session(reading, claims.nonce);
    if (ended != STORE_NOT_FOUND)
        return ended == STORE_OK ? STORE_NOT_FOUND : ended;
    *session = cache_session(sessions, auth, id, owner, &claims);
    (*session)->session.ready = true;
    return STORE_OK;
}

void sessions_read_ahead(struct sessions *sessions, struct reading *reading,
                         const struct http_request *request, const struct auth_context *auth)
{
    const char *id =
        store_is_remote(reading->environment->store) ? http_header(request, HEADER_SESSION) : NULL;
    struct http_session *session = NULL;
    if (id)
        sessions_find(sessions, reading, request->arena, auth, id, &session);
}

struct http_session *sessions_for_grant(struct sessions *sessions, const struct auth_context *auth)
{
    struct http_session *session = map_get(&sessions->by_grant, grant_key(&auth->grant_id));
    if (session)
        return touch(session);
    session = session_new(sessions, auth);
    session->grant_id = auth->grant_id;
    map_put(&sessions->by_grant, grant_key(&auth->grant_id), session);
    return session;
}

void sessions_end(struct sessions *sessions, const char *id)
{
    struct http_session *session = map_get(&sessions->by_id, slice_of(id));
    if (!session)
        return;
    for (struct link *link; (link = list_shift(&session->session.submissions));)
        submission_end(CONTAINER_OF(link, struct submission, link),
                       (struct ending){"the client ended its session", true});
    free_session(session);
}

bool sessions_await_client(const struct sessions *sessions)
{
    LIST_EACH (account, &sessions->front->all_accounts) {
        LIST_EACH (link, &CONTAINER_OF(account, struct account, link)->sessions)
            if (streams_await_client(&CONTAINER_OF(link, struct http_session, link)->streams))
                return true;
    }
    return false;
}

void sessions_clear(struct sessions *sessions)
{
    deadline_clear(&sessions->next_look);
    reading_end(&sessions->reading);
    LIST_EACH (account, &sessions->front->all_accounts) {
        struct list *held = &CONTAINER_OF(account, struct account, link)->sessions;
        for (struct link *link; (link = list_shift(held));)
            free_session(CONTAINER_OF(link, struct http_session, link));
    }
}
