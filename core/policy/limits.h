/* Every bound on what a peer can make us hold that can be configured. See docs/limits.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A machine client counts as a user. */
struct limits {
    int64_t header_bytes;  /* a request's line and headers */
    int64_t form_bytes;    /* a request body outside the services */
    int64_t message_bytes; /* one MCP message, in either direction */
    int64_t json_depth;    /* of that message */

    int64_t connections;           /* open at once */
    int64_t anonymous_connections; /* unauthenticated, and waiting on their peer */
    int64_t quiet_seconds;         /* that a connection may send or read nothing */
    int64_t stream_bytes;          /* waiting for one slow reader, beyond one message */
    int64_t buffered_bytes;        /* being received from, or waiting for, all clients together */

    int64_t calls; /* in flight, listen and GET streams included */
    int64_t calls_per_user;
    int64_t held_bytes; /* see mcp/budget.h */
    int64_t held_bytes_per_user;
    int64_t replay_bytes;      /* kept for one session to resume its streams from */
    int64_t sessions_per_user; /* held in memory; the least recently used is forgotten */
    int64_t parked_calls;      /* for each user, waiting for an answer to input_required */
    int64_t children;          /* processes and upstream sessions of one service */
    int64_t children_per_user;
    int64_t children_overall; /* processes of all services */

    int64_t unused_registrations; /* clients that never completed a grant */
    int64_t pending_logins;       /* one user's codes that were not redeemed */
    int64_t device_requests;      /* of the device grant, answered or not */
    int64_t grants_per_user;
    int64_t tokens_per_grant; /* older tokens of the grant are deleted */
    int64_t tokens_per_machine;
    int64_t proofs_per_user; /* DPoP proofs that were used and have not expired */
    int64_t notes_per_user;
    int64_t note_bytes;
    int64_t audit_rows;
};

struct limit_definition {
    const char *key; /* under "limits" in the configuration */
    size_t offset;   /* in struct limits */
    int64_t default_value;
    int64_t minimum;
    int64_t maximum;
};

/* Ends with a NULL key. */
extern const struct limit_definition limit_definitions[];

struct limits limits_default(void);
int64_t limit_value(const struct limits *limits, const struct limit_definition *limit);
