/*
 * A request that is answered from the event loop, at once, later or as an event stream. This is
 * how the services are served. Nothing here may be called from another thread, and nothing here
 * calls back into its caller.
 *
 * The owner's hold on an exchange ends with exactly one of http_exchange_reply(),
 * http_exchange_end() and its `gone` callback. The request and its arena end with it.
 */
#pragma once

#include "web/http.h"

struct http_exchange;

struct exchange_handler {
    /*
     * The headers of a request for `service` are in. Either reply, which is sent once the body has
     * been discarded, or return, to have the body read up to limits.message_bytes. The peer may
     * leave before `serve`, so keep what is learned here in the request's arena alone.
     */
    void (*check_headers)(void *context, struct http_exchange *exchange,
                          const struct service *service);

    /* The body is in. */
    void (*serve)(void *context, struct http_exchange *exchange);

    void *context;
};

const struct http_request *http_exchange_request(struct http_exchange *exchange);

/* Headers added here are kept whoever replies, a 413 from the server included. */
struct http_response *http_exchange_response(struct http_exchange *exchange);

/* In `check_headers`: names the user against whom the connection and its buffers count. */
void http_exchange_set_user(struct http_exchange *exchange, const char *name);

/*
 * In `check_headers`: decides nothing yet. Meanwhile only a small body is read from the peer.
 * http_exchange_check_again() leads to another call of `check_headers`, and perhaps of `serve`.
 * Unlike the other functions here, it may make them at once.
 */
void http_exchange_postpone(struct http_exchange *exchange);
void http_exchange_check_again(struct http_exchange *exchange);

/* From `serve` on: whether the body ended in the same turn of the loop as the headers. */
bool http_exchange_came_whole(const struct http_exchange *exchange);

/* The owner's own pointer. */
void http_exchange_set_state(struct http_exchange *exchange, void *state);
void *http_exchange_state(const struct http_exchange *exchange);

/* Moves the body out, for a call that may outlive its connection. Slices into it stay valid. */
struct buffer http_exchange_take_body(struct http_exchange *exchange);

/* Calls `gone(state)` if the peer leaves, falls too far behind, or the server stops. */
void http_exchange_watch(struct http_exchange *exchange, void (*gone)(void *state));

/* Sends the response. */
void http_exchange_reply(struct http_exchange *exchange);

/* Sends the response's headers with 200 and text/event-stream. Comments keep the stream alive. */
void http_exchange_begin_stream(struct http_exchange *exchange);

struct stream_event {
    const char *id;    /* or NULL */
    int64_t retry_ms;  /* or 0 */
    struct slice data; /* copied; may be empty, or absent for an event with no data field */
};

void http_exchange_send_event(struct http_exchange *exchange, const struct stream_event *event);

/*
 * Events of this many bytes in all are about to be sent at once. No reader could take any of them
 * in between, so they count as one message towards limits.stream_bytes.
 */
void http_exchange_expect_events(struct http_exchange *exchange, size_t bytes);

/* Ends the stream after the events already sent. */
void http_exchange_end(struct http_exchange *exchange);
