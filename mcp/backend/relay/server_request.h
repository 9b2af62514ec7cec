/*
 * Something that a backend wants from a client: a request of a handshake backend, or one input
 * request of a per-request backend. Every request is answered, if only with an error.
 */
#pragma once

#include "mcp/backend/relay/relay.h"

#define SERVER_REQUESTS_MAX 64 /* open at once, from one instance or in one round */

#define QUESTION_UNSUPPORTED "The client does not support this request"

struct server_request {
    struct question question;
    struct link in_relays;
    struct link in_instance;
    struct link in_recipient; /* a relay, a watcher, or the instance while it is held */
    struct relays *relays;
    struct backend *backend;
    struct instance *instance; /* NULL for an input request */
    struct relay *relay;
    struct slice id; /* the request's id, or the input request's key */
    bool came_on_call_stream;
    struct sink *asked; /* NULL unless a handshake client has it */
    bool asked_in_bundle;
    int64_t number; /* names it to a per-request client; 0 until one has seen it */
    uint64_t deadline;
    bool ended;
    struct arena arena;
    struct deferred release;
};

/* `relay` is the one on whose stream it came, or NULL. */
void server_request_from_backend(struct relays *relays, struct instance *instance,
                                 const struct message *message, struct relay *relay);
void server_request_cancelled(struct instance *instance, struct slice id);

/* Adds an input request to the relay, for server_requests_ask() to put to its handshake client. */
void server_request_from_round(struct relay *relay, struct slice key, const char *method,
                               struct slice params);
void server_requests_ask(struct relay *relay);

void server_request_answer(struct server_request *request, const struct outcome *outcome);

/* Whether the backend is waiting for the relay's client. */
bool server_requests_block_call(const struct relay *relay);

/* The relay is about to end: its questions go to other calls if they may be theirs. */
void server_requests_reassign(struct relay *relay);

/* Offers the held questions to the calls that have opened since. */
void server_requests_offer_held(struct instance *instance);

/* Tells the relay's client that its questions are withdrawn. */
void server_requests_withdraw(struct relay *relay);

/* Ends those of a relay or watcher that has gone, telling the backend. */
void server_requests_refuse(struct list *held, const char *why);

/* Ends those of an instance that has gone, telling the clients. */
void server_requests_drop(struct instance *instance);

void server_requests_tick(struct relays *relays);
