/*
 * What the fronts share. A transport (http/, stdio/) turns what a client sent into a submission,
 * whose requests are authorized, served and translated alike on every transport:
 *
 *   era              which revision a message speaks
 *   submission       one POST body or one line, from the gate's decision to its last answer
 *   method           the table of methods; `identity`, `listen` and `session` serve its own rows
 *   request, result  one request at a backend, and its answer in the client's vocabulary
 *   session          what a handshake client keeps between requests; `question` is part of it
 */
#pragma once

#include "core/base/map.h"
#include "mcp/backend/backends.h"
#include "mcp/front/deadline.h"
#include "mcp/gate/lease.h"

struct front {
    const struct mcp_environment *environment;
    struct backends *backends;
    struct leases *leases;
    struct deadlines deadlines;
    struct map accounts;
    struct list all_accounts;
    int64_t calls;         /* of all accounts */
    int64_t awaited_calls; /* those of them that are not streams */
    int64_t serial;
    bool stopping; /* new calls are refused */
};

/* What one user or machine client holds, across services and clients, to count against limits. */
struct account {
    struct link link;
    int64_t calls;
    struct share *share;
    struct list sessions; /* least recently used first */
};

/* Which limit refuses a request. */
struct overload {
    const char *reason; /* NULL if none does */
    bool is_own;        /* it is the account's, rather than the server's */
};

/* Where messages for a client go. */
struct outlet {
    /* May take the contents of `message`. Ends nothing before it returns. */
    void (*send)(struct outlet *outlet, struct buffer *message);
};

void front_open(struct front *front, const struct mcp_environment *environment,
                struct backends *backends);

/* With nothing left open. */
void front_close(struct front *front);

/* Lasts as long as the front. Only those who passed the gate get one. */
struct account *front_account(struct front *front, const struct principal *principal);

/* Counts a call or a stream as it opens (1) or ends (-1). */
void front_count_calls(struct front *front, struct account *account, int64_t change);

/* Whether the account may open `calls` more, which hold `bytes`. */
struct overload front_overload(const struct front *front, const struct account *account,
                               const struct limits *limits, int64_t calls, size_t bytes);

/* Whether a call has yet to be answered, or is parked until its client answers a question. */
bool front_has_open_calls(const struct front *front);

/* A number that neither this process nor an earlier one has handed to a client. */
int64_t front_serial(struct front *front);

/* The caller that a backend is told of, as yet with no era, capabilities or client. */
struct caller front_caller(struct arena *arena, const struct auth_context *auth);

/* A request, or with no `id` a notification. */
void outlet_request(struct outlet *outlet, struct slice id, const char *method,
                    struct slice params);

/* False for RPC_OK. */
bool rpc_failed(struct rpc_error error);

#define RPC_OK ((struct rpc_error){0})
#define RPC_ERROR(number, text) ((struct rpc_error){.code = (number), .message = (text)})
