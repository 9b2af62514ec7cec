/* All instances of one relayed server, and what they have learned about it. */
#pragma once

#include "core/base/map.h"
#include "mcp/backend/base/backend.h"
#include "mcp/backend/instance/eras.h"
#include "mcp/backend/instance/known_tools.h"
#include "mcp/backend/instance/warm_list.h"
#include "mcp/rows/reading.h"

struct instance;
struct pending;

/* How an instance reaches the code above this folder. */
struct instance_events {
    /* A request or a notification. `stream` is the request on whose stream it came, or NULL. */
    void (*message)(struct instance *instance, struct arena *arena, const struct message *message,
                    struct pending *stream);
    /* The instance has sent the waiting calls that it could. */
    void (*calls_sent)(struct instance *instance);
    /* Its channel is closed, so its `server_requests` must all be ended. */
    void (*disconnected)(struct instance *instance);
};

struct pool {
    struct backend *backend;
    const struct instance_events *events;

    struct eras eras;
    bool has_started;
    struct list identities;
    struct warm_lists warm_lists;
    struct known_tools known_tools;

    /* As of when its instances' principals were last checked. */
    int64_t access_epoch;
    unsigned policy_count;
    int64_t connections_epoch; /* the access epoch when its groups' connections were last read */
    struct reading access_reading;
    struct reading connections_reading;
    struct list lookups; /* that wait to learn whether their user is connected */

    struct map groups;
    struct list busy_groups;    /* lately in use, and so ticked */
    struct list dormant_groups; /* kept only for their watchers */
    struct list instances;
    struct deferred launch;

    uint64_t logging_since;
    unsigned logged_lines;
    struct buffer scratch; /* never in use across a callback */
};

void pool_open(struct pool *pool, struct backend *backend, const struct instance_events *events);

/* Updates the health record, and has queued instances launched as far as the limits allow. */
void pool_note_state_change(struct pool *pool);
void pool_launch_soon(struct pool *pool);

/* Once a warm-up is over, of whichever service. */
void pool_launch_next_warm_up(struct backends *all);

/* Logs output of the server that is not a message, up to a limit of lines in each second. */
void pool_log_output(struct pool *pool, const char *kind, struct slice text);

/* As the operations `tick`, `stop` and `release` of a backend. */
bool pool_tick(struct pool *pool);
void pool_stop(struct pool *pool, const char *why);
void pool_free(struct pool *pool);
