#include "mcp/front/http/stream.h"

#include "core/policy/scope.h"
#include "mcp/front/http/event_id.h"

#include <assert.h>
#include <stdlib.h>

#define KEPT_MS 300000
#define RETRY_MS 1000

/* The least that a GET is held, so that a short pollAfterMs does not set clients spinning. */
#define POLL_AGAIN_MS 2000

/* After we hang up on a polling client, it counts as reachable for this long. */
#define RECONNECT_WAIT_MS 10000

/* How long a stopping server keeps an answer for a client that is between two connections. */
#define COLLECTION_WAIT_MS 3000

/* How many events are kept for a client that has not opened its GET stream. Many never do. */
#define EARLY_EVENTS 16

struct stream {
    struct streams *streams;
    struct link link;
    int64_t number;
    struct list events;
    int64_t last_position;
    int64_t sent_position; /* up to which events went to some connection */
    int64_t empty_events;
    char *scope; /* of the token that made its call or, if it is standalone, that reads it */
    bool finished;
    uint64_t finished_at; /* loop time */
    bool was_connected;
    struct deadline poll;   /* to hang up, and then to give up waiting for the client */
    struct deadline expiry; /* of the events up to `expiring_position` */
    int64_t expiring_position;

    struct http_exchange *exchange; /* NULL while the client is away */
    int64_t retry_ms;
    /*
     * These are set while the connection is a GET. A POST's connection is counted and leased as
     * part of its call.
     */
    struct account *account;
    struct auth_context auth;
    struct lease lease;
};

static bool is_standalone(const struct stream *stream)
{
    return stream == stream->streams->standalone;
}

static struct stream *stream_new(struct streams *streams)
{
    struct stream *stream = memory_new(sizeof *stream);
    stream->streams = streams;
    stream->number = front_serial(streams->session->front);
    list_append(&streams->all, &stream->link);
    return stream;
}

static struct stream *standalone_of(struct streams *streams)
{
    if (!streams->standalone)
        streams->standalone = stream_new(streams);
    return streams->standalone;
}

static void stream_free(struct stream *stream)
{
    assert(!stream->exchange);
    replay_drop(&stream->streams->replay, &stream->events, stream->last_position);
    deadline_clear(&stream->poll);
    deadline_clear(&stream->expiry);
    list_remove(&stream->link);
    free(stream->scope);
    free(stream);
}

static struct deadlines *deadlines_of(struct stream *stream)
{
    return &stream->streams->session->front->deadlines;
}

static void expiry_passed(struct deadline *deadline);

/* Starts the expiry timer of the stream's events. A finished stream with no events is freed. */
static void expire_or_free(struct stream *stream)
{
    if (stream->events.first) {
        stream->expiring_position = stream->last_position;
        deadline_set(deadlines_of(stream), &stream->expiry, KEPT_MS, expiry_passed);
    } else if (stream->finished) {
        stream_free(stream);
    }
}

static void expiry_passed(struct deadline *deadline)
{
    struct stream *stream = CONTAINER_OF(deadline, struct stream, expiry);
    replay_drop(&stream->streams->replay, &stream->events, stream->expiring_position);
    expire_or_free(stream);
}

static void write_event(struct stream *stream, int64_t position, struct slice message)
{
    char text[EVENT_ID_BYTES];
    struct event_id id = {is_standalone(stream), stream->number, position, 0};
    struct stream_event event = {.id = text, .data = message};
    if (message.length == 0) {
        id.empty_count = ++stream->empty_events;
        event.retry_ms = stream->retry_ms;
    }
    event_id_write(&id, text);
    http_exchange_send_event(stream->exchange, &event);
    if (position > stream->sent_position)
        stream->sent_position = position;
}

static void disconnect(struct stream *stream)
{
    if (stream->account) {
        front_count_calls(stream->streams->session->front, stream->account, -1);
        stream->account = NULL;
        lease_release(&stream->lease);
    }
    deadline_clear(&stream->poll);
    stream->exchange = NULL;
    stream->streams->connected--;
}

static void hang_up(struct stream *stream)
{
    struct http_exchange *exchange = stream->exchange;
    if (!exchange)
        return;
    disconnect(stream);
    http_exchange_end(exchange);
}

static void mark_unreachable(struct stream *stream)
{
    if (is_standalone(stream))
        session_set_reachable(stream->streams->session, false);
}

static void client_left(void *state)
{
    disconnect(state);
    mark_unreachable(state);
}

static void hang_up_as_unreachable(struct stream *stream)
{
    hang_up(stream);
    mark_unreachable(stream);
}

static void lease_ended(struct lease *lease, struct ending ending)
{
    (void)ending;
    hang_up_as_unreachable(CONTAINER_OF(lease, struct stream, lease));
}

static bool may_stay_connected(const struct stream *standalone)
{
    const struct session *session = standalone->streams->session;
    return digest_equal(&standalone->auth.token, &session->auth.token) ||
           scope_names_cover(standalone->auth.service, standalone->scope, session->scope);
}

static bool may_resume(const struct stream *stream, const struct auth_context *auth)
{
    return is_standalone(stream) ||
           scope_covers(auth->held, scope_parse(auth->service, stream->scope));
}

static bool lease_allows(struct lease *lease, const struct auth_context *now)
{
    struct stream *stream = CONTAINER_OF(lease, struct stream, lease);
    if (!is_standalone(stream))
        return may_resume(stream, now);
    auth_context_copy_scope(now, &stream->scope);
    return may_stay_connected(stream);
}

void streams_apply_scope(struct streams *streams, bool narrowed)
{
    struct stream *stream = streams->standalone;
    if (stream && narrowed)
        replay_drop(&streams->replay, &stream->events, stream->last_position);
    if (stream && stream->exchange && !may_stay_connected(stream))
        hang_up_as_unreachable(stream);
}

static void reconnect_wait_passed(struct deadline *deadline)
{
    mark_unreachable(CONTAINER_OF(deadline, struct stream, poll));
}

static void poll_passed(struct deadline *deadline)
{
    struct stream *stream = CONTAINER_OF(deadline, struct stream, poll);
    http_exchange_send_event(stream->exchange,
                             &(struct stream_event){.retry_ms = stream->retry_ms});
    hang_up(stream);
    deadline_set(deadlines_of(stream), &stream->poll, RECONNECT_WAIT_MS, reconnect_wait_passed);
}

static void replay_after(struct stream *stream, int64_t after)
{
    if (after < stream->last_position)
        stream_expect(stream, stream->streams->replay.holding.bytes);
    LIST_EACH (link, &stream->events) {
        struct event *event = CONTAINER_OF(link, struct event, in_stream);
        if (event->position <= after)
            continue;
        write_event(stream, event->position, buffer_slice(&event->message));
        replay_mark_sent(&stream->streams->replay, event);
    }
}

/* Clients before 2025-11-25 fail on an event with empty data, and on a stream that stops early. */
static void attach(struct stream *stream, struct http_exchange *exchange,
                   const struct auth_context *auth, int64_t after)
{
    struct session *session = stream->streams->session;
    int64_t poll_ms = auth->service->poll_after_ms;
    stream->streams->replay.limit = (size_t)auth->policy->limits.replay_bytes;
    stream->streams->connected++;
    stream->exchange = exchange;
    stream->was_connected = true;
    stream->retry_ms = poll_ms > 0 && poll_ms < RETRY_MS ? poll_ms : RETRY_MS;
    http_exchange_set_state(exchange, stream);
    http_exchange_watch(exchange, client_left);
    http_exchange_begin_stream(exchange);

    if (session->initialize.revision->primes && after == stream->last_position)
        write_event(stream, after, SLICE(""));
    replay_after(stream, after);
    deadline_clear(&stream->poll);
    if (!session->initialize.revision->primes || poll_ms == 0)
        return;
    if (http_exchange_request(exchange)->method == HTTP_GET && poll_ms < POLL_AGAIN_MS)
        poll_ms = POLL_AGAIN_MS;
    deadline_set(deadlines_of(stream), &stream->poll, poll_ms, poll_passed);
}

struct stream *stream_begin(struct streams *streams, struct http_exchange *exchange,
                            const struct auth_context *auth)
{
    struct stream *stream = stream_new(streams);
    auth_context_copy_scope(auth, &stream->scope);
    attach(stream, exchange, auth, 0);
    return stream;
}

void stream_expect(struct stream *stream, size_t bytes)
{
    if (stream->exchange)
        http_exchange_expect_events(stream->exchange, bytes);
}

void stream_send(struct stream *stream, struct buffer *message)
{
    assert(!stream->finished);
    struct streams *streams = stream->streams;
    int64_t position = ++stream->last_position;
    if (stream->exchange)
        write_event(stream, position, buffer_slice(message));
    replay_keep(&streams->replay, &stream->events, position, message, stream->exchange != NULL);
    for (struct list *events; (events = replay_evict(&streams->replay));) {
        struct stream *owner = CONTAINER_OF(events, struct stream, events);
        if (owner->finished && !events->first)
            stream_free(owner);
    }
}

void stream_finish(struct stream *stream)
{
    hang_up(stream);
    stream->finished = true;
    stream->finished_at = uv_now(deadlines_of(stream)->loop);
    expire_or_free(stream);
}

void streams_send_standalone(struct streams *streams, struct buffer *message)
{
    struct stream *stream = standalone_of(streams);
    if (!stream->was_connected)
        replay_drop(&streams->replay, &stream->events, stream->last_position + 1 - EARLY_EVENTS);
    stream_send(stream, message);
    if (!deadline_is_set(&stream->expiry))
        expire_or_free(stream);
}

void streams_hang_up_standalone(struct streams *streams)
{
    if (streams->standalone)
        hang_up_as_unreachable(streams->standalone);
}

static struct stream *stream_at(struct streams *streams, const struct event_id *last)
{
    LIST_EACH (link, &streams->all) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->number != last->stream || is_standalone(stream) != last->standalone)
            continue;
        int64_t last_start = stream->finished ? stream->last_position - 1 : stream->last_position;
        return last->position <= last_start ? stream : NULL;
    }
    return NULL;
}

/* When a client resumes, its old connection is taken to be dead and is closed. */
static void attach_get(struct stream *stream, struct http_exchange *exchange,
                       const struct auth_context *auth, int64_t after)
{
    struct session *session = stream->streams->session;
    hang_up(stream);
    attach(stream, exchange, auth, after);
    if (stream->finished) {
        stream_finish(stream);
        return;
    }
    stream->account = front_account(session->front, &auth->principal);
    front_count_calls(session->front, stream->account, 1);
    stream->auth = auth_context_keep(http_exchange_request(exchange)->arena, auth);
    stream->lease = (struct lease){
        .auth = &stream->auth,
        .at_expiry = is_standalone(stream) ? AT_EXPIRY_END : AT_EXPIRY_FINISH,
        .allows = lease_allows,
        .end = lease_ended,
    };
    lease_hold(session->front->leases, &stream->lease);
    if (is_standalone(stream)) {
        auth_context_copy_scope(auth, &stream->scope);
        session_set_reachable(session, true);
    }
}

enum stream_refusal streams_connect(struct streams *streams, struct http_exchange *exchange,
                                    const struct auth_context *auth, const char *last_event_id)
{
    if (last_event_id) {
        struct event_id last;
        if (!event_id_read(slice_of(last_event_id), &last))
            return STREAM_UNKNOWN;
        struct stream *stream = stream_at(streams, &last);
        if (stream && may_resume(stream, auth)) {
            attach_get(stream, exchange, auth, last.position);
            return STREAM_OPENED;
        }
        /* A session survives a restart and its events do not: its client gets a new stream. */
        if (!last.standalone)
            return STREAM_UNKNOWN;
    }
    struct stream *standalone = standalone_of(streams);
    if (standalone->exchange)
        return STREAM_TAKEN;
    attach_get(standalone, exchange, auth, standalone->sent_position);
    return STREAM_OPENED;
}

bool streams_await_client(const struct streams *streams)
{
    LIST_EACH (link, &streams->all) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->finished && stream->sent_position < stream->last_position &&
            uv_now(deadlines_of(stream)->loop) < stream->finished_at + COLLECTION_WAIT_MS)
            return true;
    }
    return false;
}

void streams_close(struct streams *streams)
{
    for (struct link *link; (link = list_shift(&streams->all));) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        assert(stream->finished || is_standalone(stream));
        hang_up(stream);
        stream_free(stream);
    }
}
