/* One message of a submission, from its arrival to its answer. */
#pragma once

#include "mcp/call.h"
#include "mcp/gate/authorize_call.h"
#include "mcp/gate/lease.h"

enum request_state {
    REQUEST_WAITING, /* for the catalogue and the gate's decision */
    REQUEST_SERVED,
    REQUEST_DONE,
};

struct request {
    struct submission *submission;
    struct message message;
    const struct method *method;
    struct requirement requirement;
    enum request_state state;
    enum era backend_era;
    const struct member_route *route; /* to a bundle's member, while the catalogue lasts; or NULL */

    /* Set by whoever serves it later: stops the work, after which nothing answers. */
    void (*stop)(struct request *request);
    struct call call;
    struct listen *listen;
};

void request_open(struct request *request);

/*
 * Takes what a look-up found for the request. In a bundle that is its route, which may be
 * the answer already.
 */
void request_take_catalogue(struct request *request, const struct catalogue *catalogue);

/* The catalogue that applies to the request: in a bundle, that of its member. */
const struct catalogue *request_catalogue(const struct request *request,
                                          const struct catalogue *of_submission);

/* Queues an audit row of a refusal. In a bundle it names the request's member. */
void request_audit_refusal(const struct request *request, const char *reason);

/* Hands the request to its backend, which answers it. */
void request_relay(struct request *request, const struct catalogue *catalogue);

/* The first half of that: sets `call` and `stop`, for the caller to adjust and submit. */
void request_prepare_call(struct request *request);

/*
 * Each of these concludes the request, and so may free its submission. None does anything to a
 * request that is done, and only a message of MESSAGE_REQUEST is answered.
 */
void request_answer(struct request *request, struct slice result);
void request_fail(struct request *request, struct rpc_error error);
void request_refuse(struct request *request, struct rpc_error error); /* at the gate: not a call */
void request_cancel(struct request *request);                         /* at the client's wish */
void request_end(struct request *request, struct ending ending);
