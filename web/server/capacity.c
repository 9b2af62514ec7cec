/*
 * Keeps connections and buffered bytes within their limits. At a limit it closes the connection
 * that has kept the server waiting longest, rather than refusing the new one.
 *
 * A connection is waiting while the next move is its peer's: it is idle, or is sending a request,
 * or is reading a finished response. It is unauthenticated unless its latest request passed the
 * gate. Unauthenticated connections share a small limit and a deadline, and are closed first. So
 * holding connections open locks nobody out, and never ends a call or a stream.
 */
#include "web/server/connection.h"

#include <sys/resource.h>
#include <sys/socket.h>

/* For the database, children, upstreams and fetches. */
#define DESCRIPTORS_RESERVED 1024

/* Room to accept connections past the limit for long enough to tell them so. */
#define REFUSAL_ROOM 64

/* A buffer this small counts as part of its connection. */
#define SMALL_BYTES ((size_t)16 * 1024)

/* An exchange that has held its memory for this long may be evicted for any other. */
#define SLOW_MS 10000

#define BARE_REPLY(status)                                                                         \
    SLICE("HTTP/1.1 " status "\r\nRetry-After: 2\r\nConnection: close\r\nContent-Length: "         \
          "0\r\n\r\n")

size_t capacity_of_process(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t all = limit.rlim_cur < INT32_MAX ? limit.rlim_cur : INT32_MAX;
    return all - (all / 4 < DESCRIPTORS_RESERVED ? all / 4 : DESCRIPTORS_RESERVED);
}

static size_t connection_limit(const struct http_server *server)
{
    size_t possible = server->capacity.descriptors;
    size_t configured = (size_t)server->policy->limits.connections;
    possible -= possible / 8 < REFUSAL_ROOM ? possible / 8 : REFUSAL_ROOM;
    return configured < possible ? configured : possible;
}

bool capacity_is_exceeded(const struct http_server *server)
{
    return server->connections - server->capacity.closing > connection_limit(server);
}

static struct http_socket *longest_waiting(const struct list *list)
{
    return list->first ? CONTAINER_OF(list->first, struct http_socket, wait) : NULL;
}

/* libmicrohttpd can answer only a whole request, so one that is cut short gets `reply` from us. */
static void evict(struct http_server *server, struct http_socket *socket, struct slice reply)
{
    bool is_answerable = socket->exchange ? socket->exchange->phase < PHASE_SENDING : !socket->used;
    if (is_answerable && !socket->identity)
        send(socket->descriptor, reply.data, reply.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    list_remove(&socket->wait);
    socket->closing = true;
    server->capacity.closing++;
    if (socket->exchange)
        exchange_abandon(socket->exchange);
    shutdown(socket->descriptor, SHUT_RDWR);
}

static void on_deadline(uv_timer_t *timer)
{
    struct http_server *server = timer->data;
    uint64_t timeout_ms = (uint64_t)server->policy->limits.quiet_seconds * 1000;
    for (struct http_socket *socket;
         (socket = longest_waiting(&server->capacity.unauthenticated));) {
        uint64_t waited = uv_now(timer->loop) - socket->waiting_since;
        if (waited < timeout_ms) {
            uv_timer_start(timer, on_deadline, timeout_ms - waited, 0);
            return;
        }
        evict(server, socket, BARE_REPLY("408 Request Timeout"));
    }
}

void capacity_wait(struct http_server *server, struct http_socket *socket)
{
    struct capacity *capacity = &server->capacity;
    if (socket->closing)
        return;
    list_remove(&socket->wait);
    list_append(socket->authenticated ? &capacity->authenticated : &capacity->unauthenticated,
                &socket->wait);
    socket->waiting_since = uv_now(server->parts.loop);
    if (!socket->authenticated && !uv_is_active((uv_handle_t *)&capacity->deadline))
        uv_timer_start(&capacity->deadline, on_deadline, 0, 0);
}

void capacity_open(struct http_server *server, struct http_socket *socket)
{
    struct capacity *capacity = &server->capacity;
    struct http_socket *unauthenticated = longest_waiting(&capacity->unauthenticated);
    struct http_socket *authenticated = longest_waiting(&capacity->authenticated);
    server->connections++;
    bool is_crowded =
        capacity->unauthenticated.count >= (size_t)server->policy->limits.anonymous_connections;
    if (unauthenticated && (is_crowded || capacity_is_exceeded(server)))
        evict(server, unauthenticated, BARE_REPLY("503 Service Unavailable"));
    else if (authenticated && capacity_is_exceeded(server))
        evict(server, authenticated, BARE_REPLY("503 Service Unavailable"));
    capacity_wait(server, socket);
}

void capacity_close(struct http_server *server, struct http_socket *socket)
{
    list_remove(&socket->wait);
    server->capacity.closing -= socket->closing;
    server->connections--;
}

void capacity_discharge(struct http_exchange *exchange)
{
    exchange->server->capacity.bytes -= exchange->charge.bytes;
    exchange->charge.bytes = 0;
    list_remove(&exchange->charge.link);
}

/*
 * An upload can be refused, but a response is already in memory, so the oldest response is evicted.
 */
static bool may_evict(const struct http_exchange *holder, const struct http_exchange *claimant)
{
    bool is_slow = uv_now(holder->server->parts.loop) - holder->charge.since >= SLOW_MS;
    bool both_are_responses = holder->phase != PHASE_BODY && claimant->phase != PHASE_BODY;
    return holder != claimant && (is_slow || both_are_responses);
}

bool capacity_charge(struct http_exchange *exchange, size_t bytes)
{
    struct capacity *capacity = &exchange->server->capacity;
    struct charge *charge = &exchange->charge;
    if (bytes <= SMALL_BYTES || exchange->abandoned) {
        capacity_discharge(exchange);
        return true;
    }
    if (!charge->link.list) {
        charge->since = uv_now(exchange->server->parts.loop);
        list_append(&capacity->holders, &charge->link);
    }
    capacity->bytes += bytes - charge->bytes;
    charge->bytes = bytes;

    size_t limit = (size_t)exchange->server->policy->limits.buffered_bytes;
    LIST_EACH (link, &capacity->holders) {
        struct http_exchange *holder = CONTAINER_OF(link, struct http_exchange, charge.link);
        if (capacity->bytes <= limit)
            break;
        if (may_evict(holder, exchange))
            exchange_abandon(holder);
    }
    return capacity->bytes <= limit || capacity->holders.count == 1;
}
