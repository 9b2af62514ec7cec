/*
 * The echo server on Streamable HTTP, with keep-alive and no sessions. It listens on loopback, and
 * prints its port. The path /per-request speaks that era, and any other path the handshake era.
 * A connection is closed if its request or reply does not fit in a buffer.
 *
 *   http_echo [CERTIFICATE KEY]
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "answer.h"

#define BUFFER_BYTES 16384
#define MAX_EVENTS 128

struct connection {
    int socket;
    SSL *tls;
    size_t held;
    char input[BUFFER_BYTES];
};

static char answer[BUFFER_BYTES];
static FILE *answer_stream;

static bool reply(const struct connection *connection, const char *status, long length)
{
    char output[BUFFER_BYTES];
    int size = snprintf(output, sizeof output,
                        "HTTP/1.1 %s\r\nContent-Type: application/json\r\n"
                        "Content-Length: %ld\r\n\r\n%.*s",
                        status, length, (int)length, answer);
    if (size < 0 || size >= BUFFER_BYTES)
        return false;
    if (connection->tls)
        return SSL_write(connection->tls, output, size) == size;
    return send(connection->socket, output, (size_t)size, 0) == size;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t content_length(const char *head)
{
    static const char name[] = "Content-Length:";
    for (const char *line = head; (line = strchr(line, '\n'));) {
        if (strncasecmp(++line, name, sizeof name - 1) == 0)
            return strtoul(line + sizeof name - 1, NULL, 10);
    }
    return 0;
}

/* No client here sends a request before it has the last reply, so the buffer holds at most one. */
static bool answer_if_complete(struct connection *connection)
{
    char *head = connection->input;
    char *head_end = strstr(head, "\r\n\r\n");
    if (!head_end)
        return true;
    const char *body = head_end + 4;
    if (connection->held - (size_t)(body - head) < content_length(head))
        return true;
    connection->held = 0;
    if (!starts_with(head, "POST "))
        return reply(connection, "405 Method Not Allowed", 0);
    if (fseek(answer_stream, 0, SEEK_SET) != 0)
        return false;
    print_answer(answer_stream, body, starts_with(head, "POST /per-request "));
    if (fflush(answer_stream) != 0)
        return false;
    long length = ftell(answer_stream);
    return reply(connection, length > 0 ? "200 OK" : "202 Accepted", length);
}

/* False once the connection is to be closed. */
static bool serve(struct connection *connection)
{
    do {
        char *end = connection->input + connection->held;
        int room = (int)(BUFFER_BYTES - 1 - connection->held);
        int count = connection->tls ? SSL_read(connection->tls, end, room)
                                    : (int)recv(connection->socket, end, (size_t)room, 0);
        if (count <= 0 && connection->tls)
            return SSL_get_error(connection->tls, count) == SSL_ERROR_WANT_READ;
        if (count <= 0)
            return count < 0 && errno == EAGAIN;
        end[count] = '\0';
        connection->held += (size_t)count;
        if (!answer_if_complete(connection))
            return false;
    } while (connection->tls && SSL_has_pending(connection->tls));
    return true;
}

static void accept_connection(int poller, int listener, SSL_CTX *context)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection || (connection->socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) < 0)
        err(1, "cannot accept");
    if (context) {
        connection->tls = SSL_new(context);
        if (!connection->tls || !SSL_set_fd(connection->tls, connection->socket))
            errx(1, "cannot start TLS");
        SSL_set_accept_state(connection->tls);
    }
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, connection->socket, &event) != 0)
        err(1, "cannot watch a connection");
} /* NOLINT(clang-analyzer-unix.Malloc): epoll holds the connection, until close_connection(). */

static void close_connection(struct connection *connection)
{
    SSL_free(connection->tls);
    close(connection->socket);
    free(connection);
}

static SSL_CTX *tls_context(const char *certificate, const char *key)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context || SSL_CTX_use_certificate_chain_file(context, certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
        errx(1, "cannot load %s and %s", certificate, key);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

/* Connections inherit TCP_NODELAY from it. */
static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int on = 1;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "cannot listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

int main(int argc, char **argv)
{
    SSL_CTX *context = argc == 3 ? tls_context(argv[1], argv[2]) : NULL;
    int listener = listen_on_loopback();
    int poller = epoll_create1(0);
    struct epoll_event events[MAX_EVENTS] = {{.events = EPOLLIN}};
    answer_stream = fmemopen(answer, sizeof answer, "w");
    if (!answer_stream || poller < 0 || epoll_ctl(poller, EPOLL_CTL_ADD, listener, events) != 0 ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        err(1, "cannot start");
    for (;;) {
        int count = epoll_wait(poller, events, MAX_EVENTS, -1);
        for (int i = 0; i < count; i++) {
            struct connection *connection = events[i].data.ptr;
            if (!connection)
                accept_connection(poller, listener, context);
            else if (!serve(connection))
                close_connection(connection);
        }
    }
}
