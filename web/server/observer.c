#include "web/server/connection.h"

#include <assert.h>
#include <netinet/in.h>
#include <sys/epoll.h>

static const struct http_exchange *exchange_of(const struct http_request *request)
{
    assert(request->lane == LANE_LOOP);
    return CONTAINER_OF(request, struct http_exchange, request);
}

struct http_load http_server_load(const struct http_request *request)
{
    const struct http_server *server = exchange_of(request)->server;
    return (struct http_load){server->connections, server->streams.count};
}

struct http_socket_peer http_socket_peer_of(const struct http_request *request)
{
    const void *peer = MHD_get_connection_info(exchange_of(request)->connection,
                                               MHD_CONNECTION_INFO_CLIENT_ADDRESS)
                           ->client_addr;
    struct http_socket_peer socket_peer = {0};
    address_from_socket(peer, &socket_peer.address);
    socket_peer.port = ntohs(((const struct sockaddr *)peer)->sa_family == AF_INET6
                                 ? ((const struct sockaddr_in6 *)peer)->sin6_port
                                 : ((const struct sockaddr_in *)peer)->sin_port);
    return socket_peer;
}

void http_send_open_stream(struct http_response *response, struct slice data)
{
    struct http_exchange *exchange = CONTAINER_OF(response, struct http_exchange, response);
    http_exchange_begin_stream(exchange);
    http_exchange_send_event(exchange, &(struct stream_event){.data = data});
    server_watch_socket(exchange->server, exchange->socket, EPOLLRDHUP);
}
