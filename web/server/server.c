#include "web/server/connection.h"

#include <assert.h>
#include <gnutls/abstract.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FLUSH_ROUNDS 16

static void keep_awake(uv_idle_t *handle)
{
    (void)handle;
}

static void on_timeout(uv_timer_t *handle)
{
    server_wake(handle->data);
}

static void on_readiness(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    server_wake(handle->data);
}

bool server_is_on_loop_thread(const struct http_server *server)
{
    return pthread_equal(pthread_self(), server->loop_thread);
}

void server_wake(struct http_server *server)
{
    assert(server_is_on_loop_thread(server));
    uv_idle_start(&server->again, keep_awake);
}

/* All connections share one timeout, so the earliest deadline never moves closer. */
static void run_daemon(struct http_server *server)
{
    uv_idle_stop(&server->again);
    server->runs++;
    MHD_run(server->daemon);
    handshakes_suspend(server);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (MHD_get_timeout(server->daemon, &wait_ms) != MHD_YES)
        return;
    if (wait_ms == 0)
        server_wake(server);
    else if (!uv_is_active((uv_handle_t *)&server->timeouts))
        uv_timer_start(&server->timeouts, on_timeout, wait_ms, 0);
}

static void on_turn(uv_check_t *handle)
{
    struct http_server *server = handle->data;
    if (uv_is_active((uv_handle_t *)&server->again))
        run_daemon(server);
}

void server_watch_socket(struct http_server *server, struct http_socket *socket, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.ptr = socket};
    if (!socket->watched)
        socket->watched =
            epoll_ctl(server->hangup_descriptor, EPOLL_CTL_ADD, socket->descriptor, &event) == 0;
}

static void on_hangups(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    struct http_server *server = handle->data;
    struct epoll_event hangups[64];
    int count = epoll_wait(server->hangup_descriptor, hangups, (int)COUNT_OF(hangups), 0);
    for (int i = 0; i < count; i++) {
        struct http_socket *socket = hangups[i].data.ptr;
        struct http_exchange *exchange = socket->exchange;
        if (exchange && (exchange->route ? exchange->stream.begun : exchange->held)) {
            exchange_abandon(exchange);
        } else {
            /*
             * The socket's last request may still be unread. The hang-up is reported again when the
             * socket is next watched.
             */
            epoll_ctl(server->hangup_descriptor, EPOLL_CTL_DEL, socket->descriptor, NULL);
            socket->watched = false;
            handshake_resume(server, socket);
        }
    }
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;
    struct http_socket *socket = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        socket = *socket_context = memory_new(sizeof *socket);
        socket->connection = connection;
        socket->descriptor =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        if (server->parts.tls)
            handshake_begin(server, socket);
        capacity_open(server, socket);
        return;
    }
    if (socket->watched)
        epoll_ctl(server->hangup_descriptor, EPOLL_CTL_DEL, socket->descriptor, NULL);
    list_remove(&socket->handshake);
    list_remove(&socket->answer);
    tls_end(&socket->tls);
    capacity_close(server, socket);
    free(socket);
}

/*
 * libmicrohttpd wants a certificate or this callback, which has no argument to find ours by. So
 * each session gets its credentials in tls.c, and one that did not would fail here.
 */
static int offer_no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
                                int authority_count, const gnutls_pk_algorithm_t *algorithms,
                                int algorithm_count, gnutls_pcert_st **chain, unsigned *length,
                                gnutls_privkey_t *key)
{
    (void)session, (void)authorities, (void)authority_count, (void)algorithms,
        (void)algorithm_count;
    *chain = NULL;
    *length = 0;
    *key = NULL;
    return -1;
}

static struct MHD_Daemon *start_daemon(struct http_server *server)
{
    const struct limits *limits = &server->policy->limits;
    bool secure = server->parts.tls != NULL;
    server->header_bytes = (size_t)limits->header_bytes;
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
            (secure ? MHD_USE_TLS : 0U),
        0, NULL, NULL, receive_request, server,
        MHD_OPTION_URI_LOG_CALLBACK, receive_target, server,
        MHD_OPTION_NOTIFY_COMPLETED, receive_completion, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, receive_memory(server->header_bytes),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->capacity.descriptors,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)limits->quiet_seconds,
        MHD_OPTION_STRICT_FOR_CLIENT, receive_strictness(),
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        secure ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, TLS_PRIORITIES,
        MHD_OPTION_HTTPS_CERT_CALLBACK, offer_no_certificate,
        MHD_OPTION_END);
    /* clang-format on */
}

static void start_handles(struct http_server *server)
{
    uv_loop_t *loop = server->parts.loop;
    int descriptor = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    uv_poll_init(loop, &server->readiness, descriptor);
    uv_poll_init(loop, &server->hangups, server->hangup_descriptor);
    uv_idle_init(loop, &server->again);
    uv_check_init(loop, &server->turn);
    uv_timer_init(loop, &server->timeouts);
    uv_timer_init(loop, &server->heartbeat);
    uv_timer_init(loop, &server->capacity.deadline);
    server->readiness.data = server->hangups.data = server->turn.data = server;
    server->again.data = server;
    server->timeouts.data = server->heartbeat.data = server->capacity.deadline.data = server;
    uv_poll_start(&server->readiness, UV_READABLE, on_readiness);
    uv_poll_start(&server->hangups, UV_READABLE, on_hangups);
    uv_check_start(&server->turn, on_turn);
    acceptor_start(server);
}

struct http_server *http_server_start(const struct http_server_parts *parts,
                                      const struct policy *policy, struct error *error)
{
    struct http_server *server = memory_new(sizeof *server);
    server->parts = *parts;
    server->loop_thread = pthread_self();
    server->policy = policy_retain(policy);
    server->capacity.descriptors = capacity_of_process();
    server->hangup_descriptor = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangup_descriptor >= 0 && (server->daemon = start_daemon(server))) {
        start_handles(server);
        return server;
    }
    error_set(error, "cannot start the HTTP server: %m");
    if (server->hangup_descriptor >= 0)
        close(server->hangup_descriptor);
    policy_release(server->policy);
    free(server);
    return NULL;
}

void http_server_configure(struct http_server *server, const struct policy *policy)
{
    assert(server_is_on_loop_thread(server));
    const struct policy *old = server->policy;
    server->policy = policy_retain(policy);
    policy_release(old);
}

void http_server_drain(struct http_server *server)
{
    server->draining = true;
}

/* In a container, what the kernel has yet to deliver is lost when the process ends. */
static bool has_unacknowledged_bytes(const struct http_socket *socket)
{
    int bytes = 0;
    return ioctl(socket->descriptor, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

bool http_server_is_delivering(struct http_server *server)
{
    run_daemon(server); /* which begins the responses that are ready */
    LIST_EACH (link, &server->answered) {
        const struct http_socket *socket = CONTAINER_OF(link, struct http_socket, answer);
        bool is_finished = socket->wait.list != NULL; /* the next move is the peer's */
        if (is_finished && (socket->exchange || has_unacknowledged_bytes(socket)))
            return true;
    }
    return false;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct http_server *server = handle->data;
    if (--server->open_handles == 0)
        free(server);
}

void http_server_stop(struct http_server *server)
{
    assert(server_is_on_loop_thread(server));
    for (int i = 0; i < FLUSH_ROUNDS && uv_is_active((uv_handle_t *)&server->again); i++)
        run_daemon(server);
    /* libmicrohttpd cannot stop with a connection suspended. */
    server->stopping = true;
    while (server->suspended.first)
        exchange_abandon(CONTAINER_OF(server->suspended.first, struct http_exchange, suspension));
    LIST_EACH (link, &server->suspended_handshakes)
        handshake_resume(server, CONTAINER_OF(link, struct http_socket, handshake));
    MHD_run(server->daemon);
    uv_poll_stop(&server->readiness);
    MHD_stop_daemon(server->daemon);

    uv_handle_t *handles[] = {
        (uv_handle_t *)&server->readiness,
        (uv_handle_t *)&server->hangups,
        (uv_handle_t *)&server->again,
        (uv_handle_t *)&server->turn,
        (uv_handle_t *)&server->timeouts,
        (uv_handle_t *)&server->heartbeat,
        (uv_handle_t *)&server->capacity.deadline,
        (uv_handle_t *)&server->acceptor.listener_poll,
        (uv_handle_t *)&server->acceptor.pause,
    };
    server->open_handles = (int)COUNT_OF(handles);
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        uv_close(handles[i], on_handle_closed);
    close(server->parts.listener);
    close(server->hangup_descriptor);
    policy_release(server->policy);
}
