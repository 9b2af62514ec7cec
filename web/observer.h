/* Watching the HTTP server, for metrics and diagnosis. All of it runs on the event loop. */
#pragma once

#include "web/route.h"

/* A request whose status and headers are about to be sent. */
struct http_answer {
    const struct http_request *request;
    const struct http_response *response;
    const struct route *route; /* NULL for a service, and for a path that nothing serves */
    uint64_t nanoseconds;      /* since the request's first line arrived */
};

struct http_observer {
    /* NULL for no observer. Every request passes here, so it has to be quick. */
    void (*answered)(void *context, const struct http_answer *answer);
    void *context;
};

/*
 * The functions below are for handlers on LANE_LOOP, which pass the request or response that they
 * were given.
 */

struct http_load {
    size_t connections;
    size_t streams;
};

struct http_load http_server_load(const struct http_request *request);

/* The socket's other end, whatever a proxy says of the client. */
struct http_socket_peer {
    struct address address;
    int port;
};

struct http_socket_peer http_socket_peer_of(const struct http_request *request);

/* Answers with an event stream that has one event, and then stays open until the peer leaves. */
void http_send_open_stream(struct http_response *response, struct slice data);
