#include "web/server/listener.h"

#include "core/base/url.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PORT_MAX 65535

bool listen_address_parse(struct arena *arena, const char *text, struct listen_address *address,
                          struct error *error)
{
    const char *colon = strrchr(text, ':');
    const char *host = "127.0.0.1";
    if (colon)
        host = colon == text ? "0.0.0.0"
                             : arena_text(arena, (struct slice){text, (size_t)(colon - text)});
    int64_t port = 0;
    struct url url;
    if (!slice_to_integer(slice_of(colon ? colon + 1 : text), &port) || port > PORT_MAX ||
        !url_parse(arena, arena_format(arena, "http://%s:1", host), &url) || !url_is_origin(&url) ||
        url.port != 1)
        return error_set(error, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8750 or [::1]:8750",
                         text);
    *address = (struct listen_address){url.host, (int)port};
    return true;
}

static int bind_and_listen(const struct addrinfo *candidate)
{
    const int on = 1;
    int descriptor = socket(candidate->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(descriptor, candidate->ai_addr, candidate->ai_addrlen) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int bound_port(int descriptor)
{
    /* The port is at the same place in both families. */
    struct sockaddr_in6 bound = {0};
    socklen_t length = sizeof bound;
    getsockname(descriptor, (struct sockaddr *)&bound, &length);
    return ntohs(bound.sin6_port);
}

static const char *cure_for(int cause)
{
    if (cause == EACCES)
        return "a low port needs CAP_NET_BIND_SERVICE, which postern's systemd unit has. "
               "Without the unit, run: sudo setcap cap_net_bind_service=ep "
               "\"$(command -v postern)\". Or forward the port to another, and give that to "
               "--listen";
    if (cause == EADDRINUSE)
        return "stop the program that has the port (sudo ss -ltnp names it), or choose another "
               "address with --listen";
    return "choose another address with --listen";
}

int listener_open(struct listen_address *address, struct error *error)
{
    struct arena arena = {0};
    struct slice host = slice_of(address->host);
    if (slice_starts_with(host, "["))
        host = slice_after(slice_first(host, host.length - 1), 1);
    /* Clients that resolve "localhost" try both families, but some try only IPv4. */
    const struct addrinfo hints = {
        .ai_family = slice_is(host, "localhost") ? AF_INET : AF_UNSPEC,
        .ai_socktype = SOCK_STREAM,
        .ai_flags = AI_NUMERICSERV,
    };
    struct addrinfo *candidates = NULL;
    int status = getaddrinfo(arena_text(&arena, host), arena_format(&arena, "%d", address->port),
                             &hints, &candidates);
    arena_free(&arena);
    if (status != 0) {
        error_set(error, "cannot listen on %s: %s", address->host, gai_strerror(status));
        return -1;
    }
    int descriptor = bind_and_listen(candidates);
    if (descriptor >= 0)
        address->port = bound_port(descriptor);
    else
        error_set(error, "cannot listen on %s:%d: %m; %s", address->host, address->port,
                  cure_for(errno));
    freeaddrinfo(candidates);
    return descriptor;
}
