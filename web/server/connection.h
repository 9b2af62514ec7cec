/*
 * What the server's own files share. Private to web/server/.
 *
 * An exchange has two holders: libmicrohttpd, until the request completes or its connection dies,
 * and whoever is producing the answer, a worker or a service. It is freed when both have released
 * it. While there is nothing to send its connection is suspended, which libmicrohttpd then neither
 * polls nor times out; the server watches such a socket itself for the peer's leaving.
 */
#pragma once

#include "web/server/server.h"

#include <microhttpd.h>
#include <pthread.h>

/* A buffer this small counts as part of its connection. */
#define SMALL_BYTES ((size_t)16 * 1024)

/* What the connections of one user, or of all anonymous peers together, hold. */
struct holder {
    char *name;          /* NULL for the anonymous */
    size_t sockets;      /* that name it */
    struct list waiting; /* of sockets, the longest waiting first */
    struct list charges; /* the oldest first */
    size_t bytes;
    struct link link;
};

/* See capacity.c. */
struct capacity {
    size_t descriptors; /* that connections may take */
    size_t closing;     /* connections that were evicted and are not yet closed */
    struct holder anonymous;
    struct list users; /* of holders */
    struct map users_by_name;
    uv_timer_t deadline;
    size_t bytes;
};

/* See acceptor.c. */
struct acceptor {
    uv_poll_t listener_poll;
    uv_timer_t pause;
    uint64_t silent_until; /* loop time */
    struct job certificate_check;
    bool checking;
};

struct charge {
    struct holder *holder; /* NULL while there is no charge */
    size_t bytes;
    uint64_t since; /* loop time */
    struct link link;
};

struct http_server {
    struct http_server_parts parts;
    const struct policy *policy;
    struct MHD_Daemon *daemon;
    size_t header_bytes; /* the limit as it was at the start */
    pthread_t loop_thread;
    uv_poll_t readiness; /* of the daemon's epoll descriptor */
    uv_idle_t again;     /* active while the daemon has work, so that the loop does not sleep */
    uv_check_t turn;     /* runs the daemon, after the turn's other input */
    uint64_t runs;
    uv_timer_t timeouts;
    int hangup_descriptor; /* an epoll set of suspended sockets */
    uv_poll_t hangups;
    uv_timer_t heartbeat;
    struct list suspended;            /* of exchanges */
    struct list streams;              /* of exchanges, the longest silent first */
    struct list running_handshakes;   /* of sockets */
    struct list suspended_handshakes; /* likewise */
    struct list answered;             /* of sockets whose latest request got a 200 from a service */
    size_t connections;
    struct acceptor acceptor;
    struct capacity capacity;
    bool draining;
    bool stopping;
    int open_handles;
};

/* One TCP connection. */
struct http_socket {
    struct MHD_Connection *connection;
    int descriptor;
    bool watched;       /* it is in the hang-up set */
    bool used;          /* has carried a request */
    bool authenticated; /* its latest request passed the gate */
    bool closing;
    struct holder *user; /* who last passed the gate on it, or NULL */
    struct link answer;  /* in the server's `answered` */
    struct link wait;
    uint64_t waiting_since; /* loop time */
    struct tls_session tls;
    struct link handshake; /* until its TLS handshake is complete */
    struct http_exchange *exchange;
};

enum exchange_phase {
    PHASE_HEADERS,
    PHASE_HEADERS_AGAIN, /* postponed, with a body that has to wait */
    PHASE_BODY,
    PHASE_ANSWERING,
    PHASE_SENDING,
};

struct event_stream {
    bool begun;
    bool ended;
    size_t sent;            /* bytes at the front of response.body that have gone out */
    size_t largest_message; /* among those that have not */
    uint64_t last_write;    /* loop time */
    struct link link;
};

struct http_exchange {
    struct arena arena; /* holds this structure too */
    struct http_server *server;
    struct MHD_Connection *connection; /* NULL once libmicrohttpd has released it */
    struct http_socket *socket;
    struct link suspension;
    enum exchange_phase phase;
    uint64_t head_in_run;     /* of the daemon: the one in which the headers ended */
    uint64_t complete_in_run; /* likewise for the body */
    bool postponed;           /* the service has yet to decide on the headers */
    bool held;                /* by a worker or a service */
    bool decided;             /* the response is complete */
    bool abandoned;           /* nothing more will be sent */

    uint64_t arrived_at; /* uv_hrtime() */
    const char *target;
    const char *target_end; /* in libmicrohttpd's own buffer; only ever compared */
    struct http_request request;
    struct http_response response;
    struct buffer body;
    size_t declared_length; /* 0 for a chunked body */
    size_t discarded;
    struct charge charge;

    const struct service *service;
    const struct route *route; /* NULL for a service */
    const struct route_table *route_table;
    struct job job;
    bool identified;    /* request.requester has been looked for */
    bool awaits_filter; /* the headers have not been checked yet */
    void *filter_state;

    void *state;
    void (*gone)(void *state);
    struct event_stream stream;
};

/* server.c */
bool server_is_on_loop_thread(const struct http_server *server);
void server_wake(struct http_server *server);
void server_watch_socket(struct http_server *server, struct http_socket *socket, uint32_t events);

/* handshake.c */
void handshake_begin(struct http_server *server, struct http_socket *socket);
void handshakes_suspend(struct http_server *server); /* after each run of the daemon */
void handshake_resume(struct http_server *server, struct http_socket *socket);

/* acceptor.c */
void acceptor_start(struct http_server *server);

/* capacity.c */
size_t capacity_of_process(void);
void capacity_open(struct http_server *server, struct http_socket *socket);
void capacity_close(struct http_server *server, struct http_socket *socket);
void capacity_wait(struct http_server *server, struct http_socket *socket);
bool capacity_is_exceeded(const struct http_server *server);

/* Says how many bytes the exchange now holds for its peer. False if there is no room for them. */
bool capacity_charge(struct http_exchange *exchange, size_t bytes);
void capacity_discharge(struct http_exchange *exchange);

/* receive.c: libmicrohttpd's callbacks for one request. */
int receive_strictness(void);               /* for MHD_OPTION_STRICT_FOR_CLIENT */
size_t receive_memory(size_t header_bytes); /* for MHD_OPTION_CONNECTION_MEMORY_LIMIT */
void receive_refuse_upload(struct http_exchange *exchange);
void *receive_target(void *server, const char *target, struct MHD_Connection *connection);
enum MHD_Result receive_request(void *server, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **context);
void receive_completion(void *server, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode reason);

/* exchange.c */
void exchange_suspend(struct http_exchange *exchange);
void exchange_resume(struct http_exchange *exchange);
void exchange_abandon(struct http_exchange *exchange);
void exchange_release(struct http_exchange *exchange);
enum MHD_Result exchange_queue_response(struct http_exchange *exchange);

/* router.c */
void router_check_headers(struct http_exchange *exchange);
void router_check_service(struct http_exchange *exchange); /* again, once it was postponed */
void router_dispatch(struct http_exchange *exchange);      /* once the body is in */
void router_refuse(struct http_exchange *exchange, unsigned status, const char *description);

/* stream.c */
struct MHD_Response *stream_response(struct http_exchange *exchange);
