/*
 * Sessions of the handshake era over HTTP. An id is sealed, carries the greeting, and opens only
 * for the user, client and service that it was made for. So memory is just a cache: a session that
 * was evicted, or made before a restart, is rebuilt from its id, less its subscriptions, log level
 * and events. An id is never a credential; the token has been checked before it is looked at.
 */
#pragma once

#include "mcp/front/http/stream.h"
#include "store/mcp/sessions.h"

struct sessions {
    struct front *front;
    struct map by_id;
    struct map by_grant;
};

struct http_session {
    struct session session;
    struct streams streams;
    struct arena arena;
    struct sessions *sessions;
    struct link link; /* in its account */

    const char *id; /* NULL for the one that stands in where a client sends no id */
    int64_t grant_id;
    const char *owner;
    const char *nonce;
    int64_t expires_at;
};

struct http_session *sessions_create(struct sessions *sessions, const struct auth_context *auth,
                                     const struct initialize_params *initialize);

/* STORE_NOT_FOUND for an id that is forged, expired, ended or someone else's. */
enum store_result sessions_find(struct sessions *sessions, struct arena *arena,
                                const struct auth_context *auth, const char *id,
                                struct http_session **session);

/*
 * For requests with no id. It has the greeting of the grant's last `initialize`, so that they reach
 * the same child, but no streams and no watch.
 */
struct http_session *sessions_for_grant(struct sessions *sessions, const struct auth_context *auth);

/* Ends its calls and streams, if it is in memory. The store has recorded the end. */
void sessions_end(struct sessions *sessions, const char *id);

/* Forgets them all. No call is open. */
void sessions_clear(struct sessions *sessions);
