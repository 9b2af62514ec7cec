/*
 * One client's request, from backends_call() to its end. It is the same in all four pairings of
 * eras until the backend wants something from the client:
 *
 *   backend      client       what happens
 *   handshake    handshake    its request is asked of the client (server_request.h)
 *   handshake    per-request  the relay is parked, and a later call takes it up (parking.h)
 *   per-request  handshake    each input request is asked, and the call is sent again (rounds.h)
 *   per-request  per-request  input_required is passed on, with its state sealed (rounds.h)
 */
#pragma once

#include "core/base/map.h"
#include "mcp/backend/base/backend.h"
#include "mcp/backend/instance/pending.h"

#define ROUNDS_MAX 64

struct relay;

/* What answers a backend's relays: its instances, or the notebook. */
struct relay_target {
    /* Ends in relay_take_outcome(), or by ending the relay. See backends_call() for `catalogue`. */
    void (*submit)(struct relay *relay, const struct catalogue *catalogue);
    /* Does nothing if the target does not have the relay. */
    void (*cancel)(struct relay *relay, const char *reason);
};

/* Who was given which task handle. See tasks.h. */
struct task_table {
    struct map by_key;
    struct map by_user;
    struct list users;
};

/* The relays of one backend. Ready once `backend` and `target` are set. */
struct relays {
    struct backend *backend;
    const struct relay_target *target;
    struct list open;
    struct list server_requests;
    struct task_table tasks;
};

/* The members of a call's params that we act on. */
struct call_fields {
    struct slice name;
    struct slice uri;
    struct slice arguments;
    struct slice state;
    struct slice responses;
    struct slice task;
    struct slice task_id;
};

struct relay {
    struct pending request;
    struct link in_relays;
    struct relays *relays;
    struct backend *backend;
    struct call *call; /* NULL while parked, and once ended */
    struct call_fields fields;
    struct instance *instance; /* that has the request; valid while it is open, and as it settles */
    enum era era;              /* the backend's, once sent */
    bool ended;
    bool resent;     /* after a lost session */
    double progress; /* the last that the client was told */

    struct list server_requests;
    unsigned rounds;
    struct arena round;      /* holds the next three */
    struct slice state;      /* for a per-request backend: its own requestState */
    struct slice responses;  /* and the inputResponses */
    struct slice cursor;     /* for tasks/list: the backend's own */
    struct buffer answers;   /* to the input requests of this round, so far */
    uint64_t due_at;         /* when it is parked (if sent) or sent again (if not); 0 for never */
    struct slice lacking;    /* what its client lacked for a question that was refused */
    struct parking *parking; /* NULL until it is first parked */

    struct holding holding; /* of `answers`, or of the outcome that its parking keeps */

    void *target_state; /* for a target that does not use `request` */
    struct deferred release;
};

/* As the operations `call` and `cancel` of a backend. */
void relay_start(struct relays *relays, struct call *call, const struct catalogue *catalogue);
void relay_cancel_call(struct call *call);

struct relay *relay_of(struct link *request_link);

/* Gives the relay to its target, once for each round. */
void relay_submit(struct relay *relay, const struct catalogue *catalogue);

/* The target's answer, which ends the relay unless it asks for input or the relay is parked. */
void relay_take_outcome(struct relay *relay, const struct outcome *outcome);

/* Ties `holding` to the caller's share of the budget. The relay must have its call. */
void relay_open_holding(struct relay *relay);

void relay_progress(struct relay *relay, struct slice params);

/* Restarts the wait for the backend, which is suspended while the client is being asked. */
void relay_note_activity(struct relay *relay);

/* Sets `due_at`. */
void relay_wake_in(struct relay *relay, uint64_t delay_ms);

/*
 * Whether its call has outlasted its token. A message that names no call goes to such a call last,
 * or a thief who kept one open would hear the user's later calls.
 */
bool relay_token_has_expired(const struct relay *relay);

/* Each ends the relay, telling the backend if it still has the request, and the client. */
void relay_finish(struct relay *relay, const struct outcome *outcome);
void relay_refuse(struct relay *relay, enum rpc_code code, const char *message);
void relay_abort(struct relay *relay, const char *why);

/* As the operations `tick`, `stop` and `release` of a backend. */
bool relays_tick(struct relays *relays);
void relays_abort(struct relays *relays, const char *why);
void relays_free(struct relays *relays);
