/*
 * With epoll, libmicrohttpd takes a connection whose TLS handshake waits for the peer to be ready
 * all the time, and asks to be run again at once. So such a connection is suspended until its
 * socket really is ready. The deadline of unauthenticated connections (capacity.c) still ends it.
 */
#include "web/server/connection.h"

#include <gnutls/gnutls.h>
#include <sys/epoll.h>

static gnutls_session_t session_of(const struct http_socket *socket)
{
    return MHD_get_connection_info(socket->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
        ->tls_session;
}

void handshake_begin(struct http_server *server, struct http_socket *socket)
{
    tls_begin(server->parts.tls, session_of(socket), &socket->tls);
    list_append(&server->running_handshakes, &socket->handshake);
}

/* GnuTLS describes a session only once its handshake is complete. */
static bool is_complete(gnutls_session_t session)
{
    char *description = gnutls_session_get_desc(session);
    bool complete = description != NULL;
    gnutls_free(description);
    return complete;
}

void handshakes_suspend(struct http_server *server)
{
    for (struct link *link; (link = list_shift(&server->running_handshakes));) {
        struct http_socket *socket = CONTAINER_OF(link, struct http_socket, handshake);
        gnutls_session_t session = session_of(socket);
        if (socket->used || is_complete(session))
            continue;
        server_watch_socket(server, socket,
                            gnutls_record_get_direction(session) ? EPOLLOUT : EPOLLIN);
        if (!socket->watched)
            continue;
        list_append(&server->suspended_handshakes, link);
        MHD_suspend_connection(socket->connection);
    }
}

void handshake_resume(struct http_server *server, struct http_socket *socket)
{
    if (socket->handshake.list != &server->suspended_handshakes)
        return;
    list_remove(&socket->handshake);
    list_append(&server->running_handshakes, &socket->handshake);
    MHD_resume_connection(socket->connection);
    server_wake(server);
}
