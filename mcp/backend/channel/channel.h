/*
 * A way to exchange JSON-RPC messages with one backend: a child's pipes, or HTTP. A channel raises
 * events only from the loop, never from within one of its own functions, and none after `close`.
 */
#pragma once

#include "core/base/hidden.h"
#include "mcp/backend/base/deferred.h"
#include "mcp/call.h"
#include "mcp/environment.h"

/* What HTTP repeats outside a message. */
struct message_info {
    int64_t request;     /* its id, if it is a request; otherwise 0 */
    const char *method;  /* NULL for a response */
    const char *version; /* of the protocol; NULL until one is agreed */
    struct slice params; /* of a client's call */
    const struct catalogue *catalogue;
    const struct principal *principal; /* NULL where we act for nobody */
};

/* What is wrong with the user's login at the upstream. None of it is the server's failure. */
enum login_trouble {
    LOGIN_FINE,
    LOGIN_FUTILE, /* another login would be refused in the same way */
    LOGIN_STALE,  /* it cannot be refreshed just now */
    LOGIN_NEEDED,
    LOGIN_ENDED, /* so the user is no longer connected */
};

/* Why a request will get no answer. */
struct delivery_failure {
    const char *why;
    long status;       /* of HTTP; 0 if the backend was not reached */
    bool session_lost; /* the upstream refused it unread, having forgotten our session */
    enum login_trouble login;
};

struct channel_events {
    /* `request` is that of the stream that brought it, or 0. See mcp/message_buffer.h for
     * `oversized`. */
    void (*received)(void *context, struct slice text, bool oversized, int64_t request);
    /* With a `request` of 0, only to say that the session is lost. */
    void (*lost)(void *context, int64_t request, const struct delivery_failure *failure);
    void (*uncongested)(void *context);
    void (*stderr_line)(void *context, struct slice line); /* on stderr */
    void (*ended)(void *context, const char *why);
};

struct channel {
    /* A message is appended here, and then `send` is called. */
    struct buffer outbox;
    /* New requests should wait for `uncongested`. */
    bool congested;
    /* An upstream answered initialize, and gave no session. */
    bool stateless;
    /* Requests wait for the user's access token, and will get their answer if the login ends. */
    bool is_authorizing;
    struct hidden token; /* that one, which the server's words may quote */

    void (*send)(struct channel *channel, const struct message_info *info);
    /* The request's stream is no longer wanted. NULL where requests have no streams. */
    void (*release)(struct channel *channel, int64_t request, bool answered);
    /*
     * The principal has changed, so the stream that it holds open is opened anew. False if that
     * cannot be done. NULL where the server is told only the principal's name.
     */
    bool (*reidentify)(struct channel *channel);
    /* The memory goes once the child or the session has. */
    void (*close)(struct channel *channel);
};

struct channel_options {
    const struct mcp_environment *environment;
    struct deferred_queue *deferred_queue;
    const struct policy *policy;
    const struct service *service;
    const struct principal *principal; /* NULL for a warm-up and a shared backend */
    const char *const *secrets;        /* the user's, for user_pair_expand(); may be NULL */
    const struct channel_events *events;
    void *context;

    /* For an upstream. */
    const struct policy *const *policy_in_force;
    struct transfers *transfers;
    struct assertions *assertions;
};
