/*
 * What a client keeps between its requests: those still open, so that it can cancel them, and in
 * the handshake era its capabilities, log level, subscriptions and unanswered questions.
 *
 * A session watches its backend under the token that last used it. When that token ends the watch
 * is paused, and the next valid request restores it, so a token refresh loses no subscription.
 */
#pragma once

#include "mcp/front/front.h"
#include "mcp/front/initialize_params.h"

struct session {
    struct front *front;
    struct outlet outlet; /* for what belongs to no call; `send` is NULL if there is no such way */
    void (*paused)(struct session *session); /* because its token ended; may be NULL */

    /* Its `scope` has changed. `narrowed` unless the new one covers the old. May be NULL. */
    void (*scope_changed)(struct session *session, bool narrowed);

    char *scope;                         /* of the token that last used it, for which it watches */
    struct initialize_params initialize; /* no revision until session_initialize() */
    bool ready;                          /* the handshake is over */
    enum log_level log_level;
    struct list submissions;
    struct list questions;

    struct buffer initialize_bytes;
    struct list subscriptions;
    struct holding holding; /* of those */
    bool watching;
    struct arena watch_arena;
    struct auth_context auth;
    struct watch watch;
    struct lease lease;
};

void session_open(struct session *session, struct front *front);

/* With no submission open. */
void session_close(struct session *session);

/* Copies the params. */
void session_initialize(struct session *session, const struct initialize_params *initialize);

/* For each request that passed the gate. */
void session_use(struct session *session, const struct auth_context *auth);

/* Whether the client is there to be asked a question that belongs to no call. */
void session_set_reachable(struct session *session, bool reachable);

void session_set_log_level(struct session *session, enum log_level level);

/* After session_use(). False if the session cannot watch, or has too many subscriptions. */
bool session_subscribe(struct session *session, const char *uri);
void session_unsubscribe(struct session *session, const char *uri);
