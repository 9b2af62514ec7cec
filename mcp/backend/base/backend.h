/*
 * One service's backend, and the interface that each kind of backend implements. A backend lasts
 * until a reload changes its settings, and then for as long as its open calls need, within a limit.
 *
 * Any callback into a front may cancel, submit or stop anything. So in all of mcp/backend, an
 * object that ends is only marked as ended, and is freed on the loop's next turn (deferred.h).
 * Until then its memory is valid. Instances and watchers also stay in their owner's list until
 * then, and code that walks such a list skips the ended ones.
 *
 * Deadlines are times of the loop, in milliseconds. One timer for each busy backend checks them
 * all, so that a call costs no timer of its own.
 */
#pragma once

#include "core/base/map.h"
#include "mcp/backend/base/deferred.h"
#include "mcp/backend/base/health.h"
#include "mcp/call.h"
#include "mcp/environment.h"

#define SECOND_MS UINT64_C(1000)
#define TICK_MS 250
#define RECONFIGURED "its configuration was changed"

/* What the backends of all services share. */
struct backends {
    const struct mcp_environment *environment;
    const struct policy *policy; /* the one in force; retained */
    unsigned policy_count;       /* of those that have been in force */
    struct deferred_queue deferred_queue;
    struct deferred release;
    struct list services;  /* of struct backend */
    struct map by_name;    /* of those, the ones for the services of `policy` */
    struct list parked;    /* of struct parking */
    struct list instances; /* of struct instance; those that have not ended */
    struct notes *notes;
    struct transfers *transfers;
    struct assertions *assertions;
    struct health_board health;
};

/*
 * A kind of backend. The functions of backends.h describe the operations of the same names. After
 * `stop`, only `release` is called.
 */
struct backend_operations {
    size_t size; /* of the kind's own structure, which begins with a struct backend */
    void (*start)(struct backend *backend);
    /* After a reload that kept it, once every new backend has started. May be NULL. */
    void (*reconfigured)(struct backend *backend);

    void (*look_up)(struct backend *backend, struct lookup *lookup);
    void (*forget)(struct lookup *lookup); /* NULL if a look-up never waits */

    void (*call)(struct backend *backend, struct call *call, const struct catalogue *catalogue);
    void (*cancel)(struct call *call);
    /* NULL if the kind adds nothing to what the gate checks. */
    bool (*still_allows)(const struct call *call, const struct caller *caller);
    /* NULL if the kind takes no notifications. */
    void (*notify)(struct backend *backend, const struct caller *caller, const char *method,
                   struct slice params);

    void (*watch)(struct backend *backend, struct watch *watch);
    void (*unwatch)(struct watch *watch);
    bool (*subscribe)(struct watch *watch, const char *uri);
    void (*unsubscribe)(struct watch *watch, const char *uri);

    bool (*has_calls)(struct backend *backend);
    /* Acts on the deadlines that have passed. Returns whether it needs further ticks. */
    bool (*tick)(struct backend *backend);
    /* Ends every call, look-up and watch, which clears their `backend_state`. */
    void (*stop)(struct backend *backend, const char *why);
    /* Frees what the kind's structure points to. */
    void (*release)(struct backend *backend);
};

struct backend {
    struct link link;
    const struct backend_operations *operations;
    struct backends *all;
    const struct policy *policy; /* retained; a superseded backend keeps its last */
    const struct service *service;
    const struct backend_settings *settings;
    bool superseded;  /* by a reload, so it takes no new calls */
    uint64_t stop_at; /* once superseded: when its open calls fail */
    bool stopped;

    struct list announcing; /* watchers that have yet to be told of a change */
    uint64_t announce_at;
    struct health_record *health;

    uv_timer_t tick;
    struct deferred release;
};

struct backend *backend_start(struct backends *all, const struct backend_operations *operations,
                              const struct policy *policy, const struct service *service);

/* Moves to a policy in which the service's fingerprint is the same. */
void backend_adopt(struct backend *backend, const struct policy *policy,
                   const struct service *service);

/* Stops a superseded backend once it has no calls, or in `seconds` at the latest. */
void backend_retire(struct backend *backend, int64_t seconds);

/* Fails all that is open, saying `why`. */
void backend_stop(struct backend *backend, const char *why);

uint64_t backend_now(const struct backend *backend);
uint64_t backend_deadline(const struct backend *backend, int64_t seconds);

/* Makes sure that the backend ticks within `delay_ms`. */
void backend_wake(struct backend *backend, uint64_t delay_ms);

/* deferred_add(), on the queue that all backends share. */
void backend_defer(struct backend *backend, struct deferred *deferred,
                   void (*run)(struct deferred *deferred));

/* Stores the tools for the consent page of one user or, if `user_id` is NULL, of everybody. */
void backend_record_tools(const struct backend *backend, const char *user_id,
                          const struct catalogue *catalogue);

/* The error that a client gets when its backend, rather than its request, is at fault. */
struct rpc_error backend_error(struct arena *arena, const struct service *service, const char *why);

/* Each answers with backend_error(). The backend must no longer have the look-up or the call. */
void backend_fail_lookup(struct lookup *lookup, const char *why);
void backend_fail_call(struct call *call, const char *why);

/* A serverInfo, for a service whose server gives none. */
struct slice backend_server_info(struct arena *arena, const struct service *service,
                                 const char *version);

/* Appends a key that is different for each pair of a user and a client. */
void backend_write_owner(struct buffer *out, const struct principal *principal);
