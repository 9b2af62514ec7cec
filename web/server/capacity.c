/*
 * Keeps connections and buffered bytes within their limits. At a limit, the user who holds the most
 * gives up what they have held longest, so that a newcomer is not refused.
 *
 * A connection is waiting while the next move is its peer's: it is idle, or is sending a request,
 * or is reading a finished response. It is unauthenticated unless its latest request passed the
 * gate. Unauthenticated connections share a small limit and a deadline, and are closed first. So
 * holding connections open locks nobody out, and never ends a call or a stream.
 */
#include "web/server/connection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* For the database, children, upstreams and fetches. */
#define DESCRIPTORS_RESERVED 1024

/* Room to accept connections past the limit for long enough to tell them so. */
#define REFUSAL_ROOM 64

/* An exchange that has held its memory for this long gives way to its own user's upload. */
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

static struct holder *holder_of(struct capacity *capacity, const struct http_socket *socket)
{
    return socket->authenticated && socket->user ? socket->user : &capacity->anonymous;
}

static void leave_user(struct capacity *capacity, struct http_socket *socket)
{
    struct holder *user = socket->user;
    socket->user = NULL;
    if (!user || --user->sockets > 0)
        return;
    map_remove(&capacity->users_by_name, slice_of(user->name));
    list_remove(&user->link);
    free(user->name);
    free(user);
}

/* Until its request has passed the gate, the socket counts as anonymous, so nothing has to move. */
void http_exchange_set_user(struct http_exchange *exchange, const char *name)
{
    struct capacity *capacity = &exchange->server->capacity;
    struct http_socket *socket = exchange->socket;
    if (socket->user && text_equal(socket->user->name, name))
        return;
    leave_user(capacity, socket);
    socket->user = map_get(&capacity->users_by_name, slice_of(name));
    if (!socket->user) {
        socket->user = memory_new(sizeof *socket->user);
        socket->user->name = memory_check(strdup(name));
        map_put(&capacity->users_by_name, slice_of(name), socket->user);
        list_append(&capacity->users, &socket->user->link);
    }
    socket->user->sockets++;
}

static struct http_socket *longest_waiting(const struct holder *holder)
{
    struct link *first = holder->waiting.first;
    return first ? CONTAINER_OF(first, struct http_socket, wait) : NULL;
}

/* The anonymous, if any of them is waiting, and otherwise the user with the most that are. */
static const struct holder *first_to_lose_connection(const struct capacity *capacity)
{
    const struct holder *found = &capacity->anonymous;
    if (found->waiting.count > 0)
        return found;
    LIST_EACH (link, &capacity->users) {
        const struct holder *user = CONTAINER_OF(link, struct holder, link);
        if (user->waiting.count > found->waiting.count)
            found = user;
    }
    return found;
}

/* libmicrohttpd can answer only a whole request, so one that is cut short gets `reply` from us. */
static void evict(struct http_server *server, struct http_socket *socket, struct slice reply)
{
    bool is_answerable = socket->exchange ? socket->exchange->phase < PHASE_SENDING : !socket->used;
    if (is_answerable && !server->parts.tls)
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
    for (struct http_socket *socket; (socket = longest_waiting(&server->capacity.anonymous));) {
        uint64_t waited = uv_now(timer->loop) - socket->waiting_since;
        if (waited < timeout_ms) {
            uv_timer_start(timer, on_deadline, timeout_ms - waited, 0);
            return;
        }
        evict(server, socket, BARE_REPLY("408 Request Timeout"));
    }
}

static void make_room(struct http_server *server, const struct holder *holder)
{
    struct http_socket *loser = longest_waiting(holder);
    if (loser)
        evict(server, loser, BARE_REPLY("503 Service Unavailable"));
}

/* A connection is in no list while it is served. It then needs room, as a new one does. */
void capacity_wait(struct http_server *server, struct http_socket *socket)
{
    struct capacity *capacity = &server->capacity;
    if (socket->closing)
        return;
    size_t anonymous_limit = (size_t)server->policy->limits.anonymous_connections;
    if (!socket->wait.list && !socket->authenticated &&
        capacity->anonymous.waiting.count >= anonymous_limit)
        make_room(server, &capacity->anonymous);
    list_remove(&socket->wait);
    list_append(&holder_of(capacity, socket)->waiting, &socket->wait);
    socket->waiting_since = uv_now(server->parts.loop);
    if (!socket->authenticated && !uv_is_active((uv_handle_t *)&capacity->deadline))
        uv_timer_start(&capacity->deadline, on_deadline, 0, 0);
}

void capacity_open(struct http_server *server, struct http_socket *socket)
{
    server->connections++;
    if (capacity_is_exceeded(server))
        make_room(server, first_to_lose_connection(&server->capacity));
    capacity_wait(server, socket);
}

void capacity_close(struct http_server *server, struct http_socket *socket)
{
    list_remove(&socket->wait);
    leave_user(&server->capacity, socket);
    server->capacity.closing -= socket->closing;
    server->connections--;
}

static void set_bytes(struct http_exchange *exchange, size_t bytes)
{
    struct charge *charge = &exchange->charge;
    exchange->server->capacity.bytes += bytes - charge->bytes;
    charge->holder->bytes += bytes - charge->bytes;
    charge->bytes = bytes;
}

void capacity_discharge(struct http_exchange *exchange)
{
    if (!exchange->charge.holder)
        return;
    set_bytes(exchange, 0);
    list_remove(&exchange->charge.link);
    exchange->charge.holder = NULL;
}

/* The holder of the most bytes, other than `own`. NULL if no other holds any. */
static struct holder *largest_other(struct capacity *capacity, const struct holder *own)
{
    struct holder *found = own == &capacity->anonymous ? NULL : &capacity->anonymous;
    LIST_EACH (link, &capacity->users) {
        struct holder *user = CONTAINER_OF(link, struct holder, link);
        if (user != own && (!found || user->bytes > found->bytes))
            found = user;
    }
    return found && found->bytes > 0 ? found : NULL;
}

static struct http_exchange *oldest_of(const struct holder *holder,
                                       const struct http_exchange *except)
{
    LIST_EACH (link, &holder->charges) {
        struct http_exchange *exchange = CONTAINER_OF(link, struct http_exchange, charge.link);
        if (exchange != except)
            return exchange;
    }
    return NULL;
}

/*
 * Who gives way while the bytes are over `limit`: perhaps `claimant` itself, or NULL for nobody. A
 * user's only message may be the one that goes past the limit, so that any one message gets
 * through.
 */
static struct http_exchange *next_to_give_way(struct http_exchange *claimant, size_t limit)
{
    struct capacity *capacity = &claimant->server->capacity;
    const struct holder *own = claimant->charge.holder;
    const struct holder *other = largest_other(capacity, own);
    if (other && other->bytes > own->bytes)
        return oldest_of(other, NULL);
    struct http_exchange *oldest = oldest_of(own, claimant);
    if (!oldest)
        return other && capacity->bytes - own->bytes > limit ? oldest_of(other, NULL) : NULL;
    /* An upload can still be refused, whereas a response is already in memory. */
    bool is_slow = uv_now(claimant->server->parts.loop) - oldest->charge.since >= SLOW_MS;
    return claimant->phase == PHASE_BODY && !is_slow ? claimant : oldest;
}

bool capacity_charge(struct http_exchange *exchange, size_t bytes)
{
    struct capacity *capacity = &exchange->server->capacity;
    struct charge *charge = &exchange->charge;
    if (bytes <= SMALL_BYTES || exchange->abandoned) {
        capacity_discharge(exchange);
        return true;
    }
    if (!charge->holder) {
        charge->holder = holder_of(capacity, exchange->socket);
        charge->since = uv_now(exchange->server->parts.loop);
        list_append(&charge->holder->charges, &charge->link);
    }
    set_bytes(exchange, bytes);

    size_t limit = (size_t)exchange->server->policy->limits.buffered_bytes;
    for (struct http_exchange *loser;
         capacity->bytes > limit && (loser = next_to_give_way(exchange, limit));) {
        if (loser == exchange)
            return false;
        if (loser->phase == PHASE_BODY)
            receive_refuse_upload(loser);
        else
            exchange_abandon(loser);
    }
    return true;
}
