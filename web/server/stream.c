/* Server-sent events. Bytes wait in the response's body until libmicrohttpd asks for them. */
#include "web/server/connection.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Proxies cut a stream that stays quiet for a minute or so. */
#define HEARTBEAT_MS 15000
#define HEARTBEAT_SLACK_MS 1000
#define BLOCK_BYTES 512

static void on_heartbeat(uv_timer_t *timer);

static size_t unsent(const struct http_exchange *exchange)
{
    return exchange->response.body.length - exchange->stream.sent;
}

static void note_write(struct http_exchange *exchange)
{
    struct http_server *server = exchange->server;
    exchange->stream.last_write = uv_now(server->parts.loop);
    list_remove(&exchange->stream.link);
    list_append(&server->streams, &exchange->stream.link);
    if (!uv_is_active((uv_handle_t *)&server->heartbeat))
        uv_timer_start(&server->heartbeat, on_heartbeat, HEARTBEAT_MS, 0);
    exchange_resume(exchange);
}

/* Streams that are nearly due get their heartbeat too, so that many streams cost few wake-ups. */
static void on_heartbeat(uv_timer_t *timer)
{
    struct http_server *server = timer->data;
    uint64_t now = uv_now(server->parts.loop);
    while (server->streams.first) {
        struct http_exchange *exchange =
            CONTAINER_OF(server->streams.first, struct http_exchange, stream.link);
        uint64_t due = exchange->stream.last_write + HEARTBEAT_MS;
        if (due > now + HEARTBEAT_SLACK_MS) {
            uv_timer_start(timer, on_heartbeat, due - now, 0);
            return;
        }
        if (!unsent(exchange))
            buffer_append_text(&exchange->response.body, ":\n\n");
        note_write(exchange);
    }
}

void http_exchange_begin_stream(struct http_exchange *exchange)
{
    assert(server_is_on_loop_thread(exchange->server));
    assert(!exchange->decided && !exchange->stream.begun);
    http_send(&exchange->response, 200, "text/event-stream", SLICE_ABSENT);
    http_add_header(&exchange->response, "Cache-Control", "no-store, no-transform");
    http_add_header(&exchange->response, "X-Accel-Buffering", "no");
    exchange->stream.begun = true;
    if (!exchange->abandoned)
        note_write(exchange);
}

/* A line break in the data starts another data line, so no payload can end its event. */
static void append_data(struct buffer *out, struct slice data)
{
    struct slice line;
    struct slice part;
    while (slice_next(&data, '\n', &line)) {
        if (slice_ends_with(line, "\r"))
            line.length--;
        while (slice_next(&line, '\r', &part)) {
            buffer_append_text(out, "data: ");
            buffer_append(out, part);
            buffer_append_byte(out, '\n');
        }
    }
}

void http_exchange_expect_events(struct http_exchange *exchange, size_t bytes)
{
    if (bytes > exchange->stream.largest_message)
        exchange->stream.largest_message = bytes;
}

void http_exchange_send_event(struct http_exchange *exchange, const struct stream_event *event)
{
    assert(server_is_on_loop_thread(exchange->server));
    assert(exchange->stream.begun && !exchange->stream.ended);
    struct event_stream *stream = &exchange->stream;
    struct buffer *out = &exchange->response.body;
    size_t limit = (size_t)exchange->request.policy->limits.stream_bytes;
    if (unsent(exchange) > stream->largest_message + limit)
        exchange_abandon(exchange);
    if (exchange->abandoned)
        return;
    if (stream->sent > unsent(exchange)) {
        buffer_drop_front(out, stream->sent);
        stream->sent = 0;
    }
    http_exchange_expect_events(exchange, event->data.length);

    /* This is the default type, but some clients drop an event that does not state it. */
    if (event->data.length > 0)
        buffer_append_text(out, "event: message\n");
    if (event->id) {
        buffer_append_text(out, "id: ");
        buffer_append(out, (struct slice){event->id, strcspn(event->id, "\r\n")});
        buffer_append_byte(out, '\n');
    }
    if (event->retry_ms) {
        buffer_append_text(out, "retry: ");
        buffer_append_integer(out, event->retry_ms);
        buffer_append_byte(out, '\n');
    }
    append_data(out, event->data);
    buffer_append_byte(out, '\n');
    capacity_charge(exchange, out->length);
    note_write(exchange);
}

void http_exchange_end(struct http_exchange *exchange)
{
    assert(server_is_on_loop_thread(exchange->server));
    assert(exchange->held && exchange->stream.begun && !exchange->stream.ended);
    exchange->stream.ended = true;
    list_remove(&exchange->stream.link);
    if (!exchange->abandoned)
        capacity_wait(exchange->server, exchange->socket);
    exchange_resume(exchange);
    exchange_release(exchange);
}

/*
 * `block` is most of the connection's memory, and ours to overwrite. A stream may now be idle for
 * hours, so the whole pages in it go back to the system.
 */
static void release_pages(char *block, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = (page - (uintptr_t)block % page) % page;
    if (size >= lead + page)
        madvise(block + lead, (size - lead) / page * page, MADV_DONTNEED);
}

static ssize_t read_stream(void *context, uint64_t position, char *block, size_t size)
{
    struct http_exchange *exchange = context;
    struct event_stream *stream = &exchange->stream;
    if (exchange->abandoned || exchange->server->stopping)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    struct slice next =
        slice_first(slice_after(buffer_slice(&exchange->response.body), stream->sent), size);
    if (next.length) {
        memcpy(block, next.data, next.length);
        stream->sent += next.length;
        return (ssize_t)next.length;
    }
    if (stream->ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    /* A short event, such as a heartbeat, touches at most one page of it. */
    if (position == stream->sent || stream->sent > BLOCK_BYTES)
        release_pages(block, size);
    buffer_free(&exchange->response.body);
    capacity_discharge(exchange);
    stream->sent = stream->largest_message = 0;
    exchange_suspend(exchange);
    return 0;
}

struct MHD_Response *stream_response(struct http_exchange *exchange)
{
    /* libmicrohttpd holds the headers back until there is some body to go with them. */
    if (!unsent(exchange))
        buffer_append_text(&exchange->response.body, ":\n\n");
    return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream, exchange,
                                             NULL);
}
