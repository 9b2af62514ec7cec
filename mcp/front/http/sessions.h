/*
 * Sessions of the handshake era over HTTP. An id is sealed, carries the initialize parameters, and
 * opens only for the user, client and service that it was made for. So memory is just a cache: a
 * session that was evicted, or made before a restart, is rebuilt from its id, less its
 * subscriptions, log level and events. An id is never a credential; the token has been checked
 * before it is looked at.
 *
 * In a remote store, the end of a session moves the epoch, which is how other replicas learn of it.
 */
#pragma once

#include "mcp/front/http/stream.h"
#include "store/mcp/sessions.h"

#define HEADER_SESSION "Mcp-Session-Id"

struct sessions {
    struct front *front;
    struct map by_id;
    struct map by_grant;
    struct deadline next_look; /* for sessions that another replica has ended */
    struct reading reading;    /* of that look */
};

struct http_session {
    struct session session;
    struct streams streams;
    struct arena arena;
    struct sessions *sessions;
    struct link link; /* in its account */

    const char *id; /* NULL in the session of sessions_for_grant() */
    int64_t grant_id;
    const char *owner;
    const char *nonce;
    int64_t expires_at;
    int64_t open_at_epoch; /* at which a remote store last had no record of its end */
};

void sessions_open(struct sessions *sessions, struct front *front);

struct http_session *sessions_create(struct sessions *sessions, const struct auth_context *auth,
                                     const struct initialize_params *initialize);

/* Asks for what sessions_find() will read for this request, which may leave `reading` waiting. */
void sessions_read_ahead(struct sessions *sessions, struct reading *reading,
                         const struct http_request *request, const struct auth_context *auth);

/* STORE_NOT_FOUND for an id that is forged, expired, ended or someone else's. */
enum store_result sessions_find(struct sessions *sessions, struct reading *reading,
                                struct arena *arena, const struct auth_context *auth,
                                const char *id, struct http_session **session);

/*
 * Returns the session for requests that send no id. It has the parameters of the grant's last
 * `initialize`, so that those requests reach the same child. It has no streams and no watch.
 */
struct http_session *sessions_for_grant(struct sessions *sessions, const struct auth_context *auth);

/*
 * Ends the session's calls and streams, if it is in memory. Call this once the store has recorded
 * the end.
 */
void sessions_end(struct sessions *sessions, const char *id);

/* streams_await_client(), for any session. */
bool sessions_await_client(const struct sessions *sessions);

/* Frees every session. No call may be open. */
void sessions_clear(struct sessions *sessions);
