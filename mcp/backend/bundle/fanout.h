/*
 * One request of a bundle's client, put to several members at once. Each member's part takes steps
 * of its own, look-ups and calls, until it ends. What a fan-out holds is valid until the loop's
 * next turn after it has stopped.
 */
#pragma once

#include "mcp/backend/bundle/bundle.h"

enum part_state {
    PART_OPEN, /* in a fan-out that has ended: the member was late */
    PART_DONE,
    PART_FAILED,
};

enum part_need {
    NEED_IDENTITY,
    NEED_KNOWN_TOOLS,
    NEED_CURRENT_TOOLS,
};

struct part;
typedef void part_found(struct part *part, const struct catalogue *catalogue);
typedef void part_answered(struct part *part, const struct outcome *outcome);

struct part {
    struct link link;
    struct fanout *fanout;
    const struct bundle_member *member;
    enum part_state state;
    struct rpc_error error; /* once it has failed */
    void *data;             /* for whoever began it */
    struct buffer kept;     /* likewise; see part_may_keep() */

    struct caller caller;
    struct lookup lookup;
    part_found *found;
    struct call call;
    part_answered *answered;
};

struct fanout {
    struct link link;
    struct bundle *bundle;
    struct arena arena;
    const struct caller *caller;
    struct list parts; /* in the order in which they were added */
    void *data;        /* for whoever began it */

    /* Called once, unless it is stopped first. `why` is NULL unless the bundle is stopping. */
    void (*ended)(struct fanout *fanout, const char *why);
    /* Asked at each tick: whether to end without the parts that are open. NULL waits for all. */
    bool (*has_waited_enough)(struct fanout *fanout);
    /* The client's call, if there is one. It gets the notifications and questions of the parts. */
    struct call *call;

    uint64_t started_at;
    size_t open;
    bool stopped;
    struct holding holding;
    struct deferred release;
};

/* `caller` must last until the fan-out has stopped. */
struct fanout *fanout_new(struct bundle *bundle, const struct caller *caller,
                          void (*ended)(struct fanout *fanout, const char *why));

/* NULL if the caller holds no scope of the member. */
struct part *fanout_add(struct fanout *fanout, const struct bundle_member *member);

/* Once every part has been added. It may end before this returns. */
void fanout_wait(struct fanout *fanout);

/* Both cancel what is open. Only the first calls `ended`. */
void fanout_end(struct fanout *fanout, const char *why);
void fanout_stop(struct fanout *fanout);

uint64_t fanout_age_ms(const struct fanout *fanout);

void fanouts_tick(struct bundle *bundle);

struct part *part_of(const struct link *link);

/* The steps. A look-up that fails makes the part fail. `params` must last until the answer. */
void part_look_up(struct part *part, enum part_need need, part_found *found);
void part_call(struct part *part, const char *method, struct slice params, part_answered *answered);

/* A call for one page of a list. `cursor` is a span, or absent. */
void part_list(struct part *part, const char *method, struct slice cursor, part_answered *answered);

/* Counts `bytes` against the caller's share. If there is no room, fails the part. */
bool part_may_keep(struct part *part, size_t bytes);

void part_finish(struct part *part);
void part_fail(struct part *part, const struct rpc_error *error);
