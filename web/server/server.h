/* The HTTP server: libmicrohttpd, driven from the event loop. */
#pragma once

#include "core/base/error.h"
#include "core/base/log.h"
#include "web/filter.h"
#include "web/observer.h"
#include "web/route.h"
#include "web/server/exchange.h"
#include "web/server/tls.h"

struct http_server;

/* The router calls this at most once for a request. */
struct requester_lookup {
    /* The user or client that the request proves itself to come from, or NULL. */
    const char *(*identify)(void *context, const struct http_request *request);
    void *context;
    bool waits_on_network; /* it then runs on a worker, and otherwise on the event loop */
};

/* Whether the database that the routes need is away. Asked on the event loop. */
struct outage_check {
    bool (*is_on)(const void *context); /* NULL if the database is local */
    const void *context;
};

/* Whatever these point to outlives the server. */
struct http_server_parts {
    uv_loop_t *loop;
    struct workers *workers;
    const struct log *log;
    int listener;    /* the server closes it */
    struct tls *tls; /* NULL for plain HTTP */
    const struct route_table *tables;
    size_t table_count;
    struct exchange_handler services;
    struct requester_lookup requesters;
    struct outage_check outage;
    struct http_observer observer;
    struct http_filter filter; /* zeroed for none */
};

/* Call this on the thread that runs the loop. NULL on failure. */
struct http_server *http_server_start(const struct http_server_parts *parts,
                                      const struct policy *policy, struct error *error);

/* Requests that start from now on see this snapshot. */
void http_server_configure(struct http_server *server, const struct policy *policy);

/* From now on each connection is closed after its reply, so that its client picks a server anew. */
void http_server_drain(struct http_server *server);

/* Whether a service's finished answer has yet to reach its client. An open stream is not one. */
bool http_server_is_delivering(struct http_server *server);

/*
 * After workers_stop(). Sends what can be sent without waiting, and closes every connection. The
 * memory goes when the loop next runs.
 */
void http_server_stop(struct http_server *server);
