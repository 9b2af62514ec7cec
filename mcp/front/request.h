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

    /* Set by whoever serves it later: stops the work, after which nothing answers. */
    void (*stop)(struct request *request);
    struct call call;
    struct listen *listen;
};

void request_open(struct request *request);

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
