/*
 * Accepts connections and hands them to libmicrohttpd. Left to do that itself, and out of
 * descriptors, it either spins or stops listening until one of its own connections closes, which
 * a stream may not do for hours. Here a failure is a short pause, during which the kernel keeps
 * the new connections waiting.
 *
 * They also wait there while a worker checks the certificate's files, so that the first connection
 * after a renewal gets the new certificate. If those files hang, accepting goes on without them.
 */
#include "web/server/connection.h"

#include <errno.h>
#include <sys/socket.h>

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 50
#define CERTIFICATE_WAIT_MS 1000
#define LOG_INTERVAL_MS 60000

static void on_readable(uv_poll_t *handle, int status, int events);

static void listen_again(uv_timer_t *timer)
{
    struct http_server *server = timer->data;
    uv_poll_start(&server->acceptor.listener_poll, UV_READABLE, on_readable);
}

static void pause_listening(struct acceptor *acceptor, uint64_t pause_ms)
{
    uv_poll_stop(&acceptor->listener_poll);
    uv_timer_start(&acceptor->pause, listen_again, pause_ms, 0);
}

static void log_accept_failure(struct http_server *server)
{
    uint64_t now = uv_now(server->parts.loop);
    if (now < server->acceptor.silent_until)
        return;
    log_error(server->parts.log, "cannot accept connections for now: %m");
    server->acceptor.silent_until = now + LOG_INTERVAL_MS;
}

/* False if there is no use in trying again at once. */
static bool accept_one(struct http_server *server)
{
    if (server->connections >= server->capacity.descriptors) {
        pause_listening(&server->acceptor, PAUSE_MS);
        return false;
    }
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    int descriptor = accept4(server->parts.listener, (struct sockaddr *)&peer, &length,
                             SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
        /* It closes the descriptor if it cannot take it. */
        MHD_add_connection(server->daemon, descriptor, (struct sockaddr *)&peer, length);
        return true;
    }
    if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        log_accept_failure(server);
        pause_listening(&server->acceptor, PAUSE_MS);
    }
    return false;
}

static void accept_some(struct http_server *server)
{
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(server); i++)
        server_wake(server);
}

static void check_certificate(struct job *job)
{
    tls_read_renewal(CONTAINER_OF(job, struct http_server, acceptor.certificate_check)->parts.tls);
}

static void certificate_checked(struct job *job)
{
    struct http_server *server = CONTAINER_OF(job, struct http_server, acceptor.certificate_check);
    server->acceptor.checking = false;
    tls_adopt_renewal(server->parts.tls);
    uv_timer_stop(&server->acceptor.pause);
    listen_again(&server->acceptor.pause);
    accept_some(server);
}

static bool begin_certificate_check(struct http_server *server)
{
    struct acceptor *acceptor = &server->acceptor;
    if (!tls_has_files(server->parts.tls) || acceptor->checking)
        return false;
    acceptor->certificate_check =
        (struct job){.work = check_certificate, .done = certificate_checked};
    acceptor->checking =
        workers_submit(server->parts.workers, LANE_FILES, &acceptor->certificate_check);
    return acceptor->checking;
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)status;
    (void)events;
    struct http_server *server = handle->data;
    if (begin_certificate_check(server))
        pause_listening(&server->acceptor, CERTIFICATE_WAIT_MS);
    else
        accept_some(server);
}

void acceptor_start(struct http_server *server)
{
    struct acceptor *acceptor = &server->acceptor;
    uv_poll_init(server->parts.loop, &acceptor->listener_poll, server->parts.listener);
    uv_timer_init(server->parts.loop, &acceptor->pause);
    acceptor->listener_poll.data = acceptor->pause.data = server;
    listen_again(&acceptor->pause);
}
