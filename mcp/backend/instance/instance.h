/*
 * One child or upstream session, in the era that it speaks.
 *
 *   QUEUED -> STARTING -> READY -> ENDED
 *      ^                    |
 *      +----- RENEWING <----+      an upstream forgot our session
 *
 * Calls and look-ups wait on it in any state but the last.
 */
#pragma once

#include "core/base/hidden.h"
#include "mcp/backend/channel/channel.h"
#include "mcp/backend/instance/isolation_group.h"
#include "mcp/backend/instance/listing.h"
#include "mcp/backend/instance/startup.h"
#include "mcp/backend/instance/subscriptions.h"

enum instance_state {
    INSTANCE_QUEUED,
    INSTANCE_STARTING,
    INSTANCE_READY,
    INSTANCE_RENEWING,
    INSTANCE_ENDED,
};

struct instance {
    struct link in_pool;
    struct link in_group;
    struct link in_backends; /* until it ends */
    struct backend *backend;
    struct pool *pool;
    struct isolation_group *group;
    enum instance_state state;
    uint64_t deadline; /* to leave its state or, in READY, to read its input */
    uint64_t ready_at;
    uint64_t used_at;
    uint64_t withdrawn_at; /* when its principal was seen to have lost access; 0 if it has not */
    bool is_warming_up;    /* it was launched with its service, and has yet to list its tools */
    bool gave_warm_list;   /* see warm_list.h */
    bool renewed;          /* its session was replaced, and it has answered nothing since */

    struct arena arena;
    struct arena groups_arena;   /* holds the principal's groups, once they have changed */
    struct principal *principal; /* NULL for a warm-up and a shared backend */
    struct slice capabilities;   /* what we declare to it */
    struct slice client_info;
    char *scope; /* all that its callers have held between them */

    int64_t connection_stamp; /* see connection.h */
    struct reading secrets_reading;
    struct arena secrets_arena;
    struct hidden hidden; /* its user's secrets, in the service's order */

    enum era wanted_era; /* by the caller that it was launched for */
    enum era era;        /* until it is ready, the one expected */
    const char *version; /* NULL until agreed */
    struct channel *channel;
    struct catalogue catalogue;
    int64_t last_id;
    int64_t last_answered_id;
    int64_t first_id_after_one_way; /* 0 until a notification or a response is sent */

    struct list identity_lookups;
    struct list tool_lookups;
    struct list waiting;           /* clients' requests that are not yet sent */
    struct list calls;             /* those that are, the oldest first */
    struct list internal_requests; /* our own requests */
    struct list server_requests;   /* the server's requests, which the relays keep here */
    struct list held;              /* of those, the ones that no client can be asked yet */

    /* The relays keep these too. */
    struct list tasks;
    struct list task_cursors;
    uint64_t needed_until; /* by its tasks; it is not idle before then */

    struct startup startup;
    struct listing listing;
    struct subscriptions subscriptions;
    struct pending ping;
    struct deferred deferred;
};

/* Queues it for launch. `caller` is NULL for a warm-up and a shared backend. */
struct instance *instance_new(struct isolation_group *group, const struct caller *caller);

/* Both fail all that waits on it. instance_fail() also logs why, and delays the next launch. */
void instance_end(struct instance *instance, const char *why);
void instance_fail(struct instance *instance, const char *why);

/* Starts a new session once the requests that were sent in the lost one have ended. */
void instance_renew(struct instance *instance, const char *why);

/* Adds to `why` where to change the user's secrets, if the instance has any. */
const char *instance_suggest_new_secret(const struct instance *instance, struct arena *arena,
                                        const char *why);

/* Replaces its channel. False, having failed it, if there can be none. */
bool instance_connect(struct instance *instance, bool old_sse);
void instance_set_state(struct instance *instance, enum instance_state state);

bool instance_is_warm_up(const struct instance *instance);
bool instance_is_unawaited_warm_up(const struct instance *instance);
bool instance_is_idle(const struct instance *instance);

/* Sends a client's request, at once if it can and otherwise in its turn. */
void instance_submit(struct instance *instance, struct pending *request);

/*
 * Whether the caller may get a message from it that names no call. Such a message could belong to
 * any call that the instance has had, so this takes every scope that any of its callers held.
 */
bool instance_may_address(const struct instance *instance, const struct caller *caller);

/* Counts as use, which keeps the instance from ending as idle. */
void instance_touch(struct instance *instance);

/* After a timeout: ends the instance unless it still answers at all. */
void instance_ping(struct instance *instance);

/* On the loop's next turn, sends whatever its state then allows. */
void instance_advance_soon(struct instance *instance);
void instance_tick(struct instance *instance);
