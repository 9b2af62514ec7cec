#include "mcp/backend/channel/stream.h"

#include "mcp/backend/channel/bearer.h"
#include "mcp/backend/channel/diagnosis.h"
#include "mcp/backend/channel/recovery.h"

#include <stdlib.h>
#include <string.h>

#define GET_HEADERS_MS 1000 /* that calls wait for the GET stream's headers */
#define RETRY_MS 1000       /* unless the upstream says otherwise */
#define RETRY_MIN_MS 50
#define RETRY_MAX_MS 30000
#define START_BYTES 64 /* that are kept of an event stream with no event yet */

static const struct transfer_events stream_events;

static void free_stream(uv_handle_t *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    holding_set(&stream->holding, 0);
    transfer_request_free(&stream->unsent);
    transfer_request_free(&stream->kept);
    sse_free(&stream->reader);
    message_buffer_reset(&stream->body);
    arena_free(&stream->arena);
    free(stream);
}

void stream_end(struct stream *stream)
{
    if (!stream->upstream)
        return;
    stream->upstream->one_way_count -= stream->purpose == FOR_ONE_WAY;
    stream->upstream = NULL;
    list_remove(&stream->link);
    if (stream->transfer)
        transfer_cancel(stream->transfer);
    uv_close((uv_handle_t *)&stream->timer, free_stream);
}

struct stream *stream_new(struct upstream *upstream, enum purpose purpose)
{
    struct stream *stream = memory_new(sizeof(*stream));
    stream->upstream = upstream;
    stream->purpose = purpose;
    stream->keeps_cookies = true;
    stream->reader.data.limit = stream->body.limit = upstream->message_bytes;
    uv_timer_init(upstream->loop, &stream->timer);
    list_append(&upstream->streams, &stream->link);
    upstream->one_way_count += purpose == FOR_ONE_WAY;
    return stream;
}

struct stream *stream_of(const struct link *link)
{
    return CONTAINER_OF(link, struct stream, link);
}

struct transfer_request stream_request(const struct upstream *upstream, const char *method,
                                       const struct principal *principal)
{
    struct header_list headers = headers_new(&upstream->source, principal);
    header_list_add(&headers, "MCP-Protocol-Version", upstream->version);
    header_list_add(&headers, "Mcp-Session-Id", upstream->session);
    return (struct transfer_request){
        .method = method,
        .url = upstream->url,
        .is_plain_http = text_equal(upstream->source.url.scheme, "http"),
        .is_loopback = upstream->is_loopback,
        .headers = headers,
        .ca_file = upstream->ca_file,
        .fixed_cookies = upstream->source.cookies,
        .cookies = upstream->cookies,
        .message_bytes = upstream->message_bytes,
    };
}

void stream_forget_reply(struct stream *stream)
{
    stream->transfer = NULL;
    stream->status = 0;
    stream->is_events = stream->has_events = false;
    arena_free(&stream->arena);
    stream->content_type = stream->challenge = NULL;
    stream->login_failure = (struct delivery_failure){0};
    message_buffer_reset(&stream->body);
    sse_restart(&stream->reader);
}

void stream_transfer(struct stream *stream, struct transfer_request request)
{
    stream->transfer = transfer_start(stream->upstream->transfers, request, &stream_events, stream);
}

static void start(struct stream *stream, struct transfer_request request)
{
    stream_forget_reply(stream);
    if (!stream->upstream->bearer) {
        stream_transfer(stream, request);
        return;
    }
    transfer_request_free(&stream->kept);
    stream->kept = request;
    bearer_send(stream);
}

static void post(struct stream *stream)
{
    struct transfer_request request = stream->unsent;
    stream->unsent = (struct transfer_request){0};
    request.url = stream->upstream->post_url;
    request.cookies = stream->upstream->cookies; /* which may have changed while it waited */
    start(stream, request);
}

void stream_post(struct stream *stream, struct transfer_request request)
{
    header_list_add(&request.headers, "Content-Type", "application/json");
    header_list_add(&request.headers, "Accept", "application/json, text/event-stream");
    stream->unsent = request;
    if (stream->upstream->post_url)
        post(stream);
}

void stream_get(struct stream *stream)
{
    const struct upstream *upstream = stream->upstream;
    struct transfer_request request = stream_request(upstream, "GET", upstream->principal);
    header_list_add(&request.headers, "Accept", "text/event-stream");
    if (stream->reader.last_id.length > 0)
        header_list_add(&request.headers, "Last-Event-ID", buffer_text(&stream->reader.last_id));
    start(stream, request);
}

static void get_now(uv_timer_t *timer)
{
    stream_get(CONTAINER_OF(timer, struct stream, timer));
}

void stream_get_later(struct stream *stream)
{
    int64_t delay_ms = stream->reader.retry_ms ? stream->reader.retry_ms : RETRY_MS;
    if (delay_ms < RETRY_MIN_MS)
        delay_ms = RETRY_MIN_MS;
    for (unsigned i = 0; i < stream->failures && delay_ms < RETRY_MAX_MS; i++)
        delay_ms *= 2;
    uv_timer_start(&stream->timer, get_now, (uint64_t)delay_ms, 0);
}

void stream_let_calls_through(struct upstream *upstream)
{
    if (!upstream->channel.congested)
        return;
    upstream->channel.congested = false;
    upstream->events->uncongested(upstream->context);
}

static void stop_waiting_for_headers(uv_timer_t *timer)
{
    stream_let_calls_through(CONTAINER_OF(timer, struct stream, timer)->upstream);
}

void stream_open_get(struct upstream *upstream)
{
    struct stream *stream = stream_new(upstream, FOR_GET);
    stream_get(stream);
    uv_timer_start(&stream->timer, stop_waiting_for_headers, GET_HEADERS_MS, 0);
}

static void headers_received(void *context, long status)
{
    struct stream *stream = context;
    struct upstream *upstream = stream->upstream;
    struct slice type = slice_of(transfer_header(stream->transfer, "Content-Type"));
    stream->status = status;
    stream->content_type = arena_text(&stream->arena, type);
    stream->is_events =
        status == 200 &&
        slice_is_caseless(slice_first(type, strlen("text/event-stream")), "text/event-stream");
    if (stream->is_events) {
        stream->has_opened = true;
        stream->failures = 0;
    }
    if (status == 401 || status == 403)
        stream->challenge =
            transfer_header_lines(stream->transfer, &stream->arena, "WWW-Authenticate");
    if (status != 401)
        transfer_request_free(&stream->kept);
    stream->was_refused &= status >= 300;
    if (status < 300)
        upstream->gateway_refusals = 0;
    if (stream->keeps_cookies)
        transfer_keep_cookies(stream->transfer, &upstream->cookies);
    if (stream->opens_session && status == 200 && !upstream->old_sse) {
        upstream->session =
            arena_string(&upstream->arena, transfer_header(stream->transfer, "Mcp-Session-Id"));
        upstream->channel.stateless = !upstream->session;
    }
    if (stream->purpose == FOR_GET && !upstream->old_sse)
        stream_let_calls_through(upstream);
}

void stream_lose(struct stream *stream, int64_t request, const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    stream_end(stream);
    if (upstream && upstream->events)
        upstream->events->lost(upstream->context, request, failure);
}

static void take_endpoint(struct stream *stream, struct slice data)
{
    struct upstream *upstream = stream->upstream;
    /* Some old servers open their stream for any HTTP method, where they should refuse a POST. */
    if (!upstream->old_sse && stream->purpose == FOR_REQUEST)
        stream_lose(stream, stream->request,
                    &(struct delivery_failure){"it speaks only HTTP+SSE", .status = 405});
    if (upstream->post_url)
        return;
    upstream->post_url = url_resolve_within_origin(&upstream->arena, upstream->url,
                                                   arena_text(&upstream->arena, slice_trim(data)));
    if (!upstream->post_url) {
        upstream->events->ended(upstream->context, "it named an endpoint outside its own origin");
        return;
    }
    LIST_EACH (link, &upstream->streams) {
        struct stream *waiting = stream_of(link);
        if (waiting->unsent.method)
            post(waiting);
    }
}

static void take_message(struct stream *stream, const struct sse_event *event)
{
    struct upstream *upstream = stream->upstream;
    if (stream->purpose == FOR_PING) {
        message_buffer_reset(&stream->body);
        message_buffer_add(&stream->body, event->data);
        return;
    }
    if (stream->purpose == FOR_REQUEST && diagnosis_blames_session(event->data))
        recovery_ping(upstream);
    upstream->events->received(upstream->context, event->data, event->oversized, stream->request);
}

static void received(void *context, struct slice bytes)
{
    struct stream *stream = context;
    if (!stream->is_events) {
        message_buffer_add(&stream->body, bytes);
        return;
    }
    if (!stream->has_events && stream->body.bytes.length < START_BYTES)
        message_buffer_add(&stream->body, slice_first(bytes, START_BYTES));
    for (struct sse_event event; stream->upstream && sse_next(&stream->reader, &bytes, &event);) {
        stream->has_events = true;
        if (slice_is(event.type, "endpoint"))
            take_endpoint(stream, event.data);
        else if (slice_is(event.type, "message") && !stream->answered)
            take_message(stream, &event);
    }
}

static void ended(void *context, const char *failure)
{
    struct stream *stream = context;
    stream->transfer = NULL;
    if (stream->upstream->bearer && bearer_takes_refusal(stream))
        return;
    stream->failures += !stream->is_events;
    recovery_request_ended(stream, failure);
}

static const struct transfer_events stream_events = {headers_received, received, ended};
