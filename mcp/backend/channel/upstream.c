#include "mcp/backend/channel/upstream.h"

#include "mcp/backend/channel/headers.h"
#include "mcp/backend/channel/sse.h"

#include <stdlib.h>
#include <string.h>

#define ONE_WAY_MAX 256
#define ONE_WAY_TIMEOUT_MS 30000
#define DELETE_TIMEOUT_MS 2000
#define LINGER_MS 1000 /* for a stream to end after its answer, so that its connection is kept */
#define GET_HEADERS_MS                                                                             \
    1000              /* that calls wait for the GET stream's headers                              \
                       */
#define RETRY_MS 1000 /* unless the upstream says otherwise */
#define RETRY_MIN_MS 50
#define RETRY_MAX_MS 30000
#define RESUME_FAILURES_MAX 3

struct upstream {
    struct channel channel;
    const struct channel_events *events; /* NULL once closed */
    void *context;
    struct deferred_queue *deferred_queue;
    struct transfers *transfers;
    struct arena arena;
    struct header_source source;
    const struct principal *principal;
    size_t message_bytes;
    struct share *share;

    bool old_sse;
    const char *url;
    const char *post_url; /* NULL until an old upstream has named it */
    const char *version;
    const char *session;
    struct list streams;
    size_t one_way_count;
    struct deferred release;
};

enum purpose {
    FOR_REQUEST,
    FOR_ONE_WAY, /* a notification or a response */
    FOR_GET,     /* the GET stream */
};

/* One reply, which may span several HTTP requests if it is resumed. */
struct stream {
    struct link link;
    struct upstream *upstream; /* NULL once ended */
    enum purpose purpose;
    int64_t request;
    bool opens_session;       /* initialize */
    bool completes_handshake; /* notifications/initialized */
    bool answered;
    bool has_opened; /* as an event stream, at some time */
    unsigned failures;

    struct holding holding; /* of a one-way message, which no open call counts */
    struct transfer_request unsent;
    struct transfer *transfer;
    long status;
    bool is_events;
    struct sse_reader reader;
    struct message_buffer body;
    uv_timer_t timer;
};

static const struct transfer_events stream_events;

static void free_stream(uv_handle_t *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    holding_set(&stream->holding, 0);
    curl_slist_free_all(stream->unsent.headers);
    buffer_free(&stream->unsent.body);
    sse_free(&stream->reader);
    message_buffer_reset(&stream->body);
    free(stream);
}

static void end_stream(struct stream *stream)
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

static struct stream *stream_new(struct upstream *upstream, enum purpose purpose)
{
    struct stream *stream = memory_new(sizeof(*stream));
    stream->upstream = upstream;
    stream->purpose = purpose;
    stream->reader.data.limit = stream->body.limit = upstream->message_bytes;
    uv_timer_init(upstream->source.environment->loop, &stream->timer);
    list_append(&upstream->streams, &stream->link);
    upstream->one_way_count += purpose == FOR_ONE_WAY;
    return stream;
}

static struct curl_slist *session_headers(const struct upstream *upstream,
                                          const struct principal *principal)
{
    struct curl_slist *headers = headers_new(&upstream->source, principal);
    headers_add(&headers, "MCP-Protocol-Version", upstream->version);
    headers_add(&headers, "Mcp-Session-Id", upstream->session);
    return headers;
}

static void start(struct stream *stream, struct transfer_request request)
{
    stream->status = 0;
    stream->is_events = false;
    message_buffer_reset(&stream->body);
    sse_restart(&stream->reader);
    stream->transfer = transfer_start(stream->upstream->transfers, request, &stream_events, stream);
}

static void post(struct stream *stream)
{
    struct transfer_request request = stream->unsent;
    stream->unsent = (struct transfer_request){0};
    request.url = stream->upstream->post_url;
    start(stream, request);
}

static void get(uv_timer_t *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    const struct upstream *upstream = stream->upstream;
    struct curl_slist *headers = session_headers(upstream, upstream->principal);
    headers_add(&headers, "Accept", "text/event-stream");
    if (stream->reader.last_id.length > 0)
        headers_add(&headers, "Last-Event-ID", buffer_text(&stream->reader.last_id));
    start(stream,
          (struct transfer_request){.method = "GET", .url = upstream->url, .headers = headers});
}

static void get_later(struct stream *stream)
{
    int64_t delay_ms = stream->reader.retry_ms ? stream->reader.retry_ms : RETRY_MS;
    if (delay_ms < RETRY_MIN_MS)
        delay_ms = RETRY_MIN_MS;
    for (unsigned i = 0; i < stream->failures && delay_ms < RETRY_MAX_MS; i++)
        delay_ms *= 2;
    uv_timer_start(&stream->timer, get, (uint64_t)delay_ms, 0);
}

static void let_calls_through(struct upstream *upstream)
{
    if (!upstream->channel.congested)
        return;
    upstream->channel.congested = false;
    upstream->events->uncongested(upstream->context);
}

static void stop_waiting_for_headers(uv_timer_t *timer)
{
    let_calls_through(CONTAINER_OF(timer, struct stream, timer)->upstream);
}

static void open_get_stream(struct upstream *upstream)
{
    struct stream *stream = stream_new(upstream, FOR_GET);
    get(&stream->timer);
    uv_timer_start(&stream->timer, stop_waiting_for_headers, GET_HEADERS_MS, 0);
}

static void headers_received(void *context, long status)
{
    struct stream *stream = context;
    struct upstream *upstream = stream->upstream;
    struct slice type = slice_of(transfer_header(stream->transfer, "Content-Type"));
    stream->status = status;
    stream->is_events =
        status == 200 &&
        slice_is_caseless(slice_first(type, strlen("text/event-stream")), "text/event-stream");
    if (stream->is_events) {
        stream->has_opened = true;
        stream->failures = 0;
    }
    if (stream->opens_session && status == 200 && !upstream->old_sse && !upstream->session)
        upstream->session =
            arena_string(&upstream->arena, transfer_header(stream->transfer, "Mcp-Session-Id"));
    if (stream->purpose == FOR_GET && !upstream->old_sse)
        let_calls_through(upstream);
}

static void lose(struct stream *stream, int64_t request, const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    end_stream(stream);
    if (upstream && upstream->events)
        upstream->events->lost(upstream->context, request, failure);
}

static void take_endpoint(struct stream *stream, struct slice data)
{
    struct upstream *upstream = stream->upstream;
    /* Some old servers open their stream for any HTTP method, where they should refuse a POST. */
    if (!upstream->old_sse && stream->purpose == FOR_REQUEST)
        lose(stream, stream->request,
             &(struct delivery_failure){"it speaks only HTTP+SSE", .status = 405});
    if (upstream->post_url)
        return;
    upstream->post_url = transfer_resolve(&upstream->arena, upstream->url,
                                          arena_text(&upstream->arena, slice_trim(data)));
    if (!upstream->post_url) {
        upstream->events->ended(upstream->context, "it named an endpoint outside its own origin");
        return;
    }
    LIST_EACH (link, &upstream->streams) {
        struct stream *waiting = CONTAINER_OF(link, struct stream, link);
        if (waiting->unsent.method)
            post(waiting);
    }
}

static void received(void *context, struct slice bytes)
{
    struct stream *stream = context;
    struct upstream *upstream = stream->upstream;
    if (!stream->is_events) {
        message_buffer_add(&stream->body, bytes);
        return;
    }
    for (struct sse_event event; stream->upstream && sse_next(&stream->reader, &bytes, &event);) {
        if (slice_is(event.type, "endpoint"))
            take_endpoint(stream, event.data);
        else if (slice_is(event.type, "message") && !stream->answered)
            upstream->events->received(upstream->context, event.data, event.oversized,
                                       stream->request);
    }
}

/* What went wrong with a reply, which may have a JSON-RPC error for a body. */
struct diagnosis {
    struct delivery_failure failure;
    bool is_answer; /* the error has an id */
};

static struct diagnosis diagnose(struct arena *arena, const struct stream *stream,
                                 const char *failure)
{
    const struct upstream *upstream = stream->upstream;
    long status = stream->status;
    struct diagnosis diagnosis = {
        .failure = {.why = "it closed the stream without an answer", status}};
    if (failure) {
        diagnosis.failure.why = arena_format(arena, "the connection failed: %s", failure);
    } else if (status >= 300) {
        struct slice body = json_scan(buffer_slice(&stream->body.bytes), NULL);
        const char *message = span_text(arena, span_get(span_get(body, "error"), "message"));
        const char *detail = status < 400 ? "a redirect that leaves its origin or loops" : message;
        diagnosis.failure.why = arena_format(arena, "it answered HTTP %ld%s%.200s", status,
                                             detail ? ": " : "", detail ? detail : "");
        diagnosis.is_answer = message && span_type(span_get(body, "id")) == SPAN_NUMBER;
        /* The specification says 404; servers built on the SDK's examples say 400. */
        diagnosis.failure.session_lost =
            (upstream->session || (upstream->old_sse && upstream->version)) &&
            (status == 404 || (status == 400 && message && strcasestr(message, "session")));
    }
    return diagnosis;
}

static bool may_resume(const struct stream *stream)
{
    const struct upstream *upstream = stream->upstream;
    return stream->reader.last_id.length > 0 && (stream->is_events || stream->status == 0) &&
           stream->failures <= RESUME_FAILURES_MAX && !upstream->old_sse &&
           !text_equal(upstream->version, VERSION_PER_REQUEST);
}

static void request_ended(struct stream *stream, struct diagnosis diagnosis, bool whole)
{
    struct upstream *upstream = stream->upstream;
    bool accepted = whole && stream->status < 300;
    /* A request that the upstream has begun on must not be sent again. */
    diagnosis.failure.session_lost &= !stream->has_opened;
    if (!upstream->old_sse && !stream->answered && !diagnosis.failure.session_lost &&
        (diagnosis.is_answer || (accepted && stream->body.bytes.length > 0)))
        upstream->events->received(upstream->context, buffer_slice(&stream->body.bytes),
                                   stream->body.oversized, stream->request);

    if (!stream->upstream || stream->answered || (accepted && upstream->old_sse))
        end_stream(stream);
    else if (may_resume(stream))
        get_later(stream);
    else
        lose(stream, stream->request, &diagnosis.failure);
}

static void one_way_ended(struct stream *stream, const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    if (stream->completes_handshake && (upstream->old_sse || failure->session_lost))
        let_calls_through(upstream);
    else if (stream->completes_handshake)
        open_get_stream(upstream);
    lose(stream, 0, failure);
}

static void get_stream_ended(struct stream *stream, const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    if (upstream->old_sse) {
        upstream->events->ended(upstream->context,
                                stream->is_events ? "it closed its event stream" : failure->why);
        return;
    }
    let_calls_through(upstream);
    bool refused = !stream->is_events && stream->status != 0 && stream->status < 500;
    if (refused && (!stream->has_opened || stream->status == 405)) {
        end_stream(stream); /* a server need not offer this stream */
    } else if (failure->session_lost) {
        lose(stream, 0, failure);
    } else {
        if (refused)
            buffer_clear(&stream->reader.last_id);
        get_later(stream);
    }
}

static void ended(void *context, const char *failure)
{
    struct stream *stream = context;
    struct arena arena = {0};
    struct diagnosis diagnosis = diagnose(&arena, stream, failure);
    stream->transfer = NULL;
    stream->failures += !stream->is_events;
    if (stream->purpose == FOR_REQUEST)
        request_ended(stream, diagnosis, !failure);
    else if (stream->purpose == FOR_ONE_WAY)
        one_way_ended(stream, &diagnosis.failure);
    else
        get_stream_ended(stream, &diagnosis.failure);
    arena_free(&arena);
}

static const struct transfer_events stream_events = {headers_received, received, ended};

static bool has_room_for_one_way(const struct upstream *upstream, size_t bytes)
{
    return upstream->one_way_count < ONE_WAY_MAX &&
           (bytes <= SMALL_MESSAGE_BYTES || !share_problem(upstream->share, bytes));
}

static void upstream_send(struct channel *channel, const struct message_info *info)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    if (info->request == 0 && !has_room_for_one_way(upstream, channel->outbox.length)) {
        buffer_free(&channel->outbox);
        return;
    }
    struct stream *stream = stream_new(upstream, info->request ? FOR_REQUEST : FOR_ONE_WAY);
    stream->request = info->request;
    stream->holding.share = upstream->share;
    holding_set(&stream->holding, info->request ? 0 : channel->outbox.length);
    stream->opens_session = !info->version;
    stream->completes_handshake = info->version && !upstream->version && info->request == 0;
    /* Calls wait for notifications/initialized, and for the GET stream that follows it. */
    channel->congested |= stream->completes_handshake;
    upstream->version = info->version;

    struct curl_slist *headers = session_headers(upstream, info->principal);
    headers_add(&headers, "Content-Type", "application/json");
    headers_add(&headers, "Accept", "application/json, text/event-stream");
    if (text_equal(info->version, VERSION_PER_REQUEST))
        headers_add_from_message(&headers, info);
    stream->unsent = (struct transfer_request){
        .method = "POST",
        .headers = headers,
        .body = buffer_take(&channel->outbox),
        .timeout_ms = info->request ? 0 : ONE_WAY_TIMEOUT_MS,
    };
    if (upstream->post_url)
        post(stream);
}

static void stop_lingering(uv_timer_t *timer)
{
    end_stream(CONTAINER_OF(timer, struct stream, timer));
}

static void upstream_release(struct channel *channel, int64_t request, bool answered)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    LIST_EACH (link, &upstream->streams) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->request != request)
            continue;
        stream->answered = true;
        if (answered && stream->transfer)
            uv_timer_start(&stream->timer, stop_lingering, LINGER_MS, 0);
        else
            end_stream(stream);
        return;
    }
}

static void free_upstream(struct deferred *deferred)
{
    struct upstream *upstream = CONTAINER_OF(deferred, struct upstream, release);
    arena_free(&upstream->arena);
    free(upstream);
}

static void upstream_close(struct channel *channel)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    upstream->events = NULL;
    LIST_EACH (link, &upstream->streams)
        end_stream(CONTAINER_OF(link, struct stream, link));
    if (upstream->session) {
        struct transfer_request request = {
            .method = "DELETE",
            .url = upstream->url,
            .headers = session_headers(upstream, upstream->principal),
            .timeout_ms = DELETE_TIMEOUT_MS,
        };
        transfer_start(upstream->transfers, request, NULL, NULL);
    }
    deferred_add(upstream->deferred_queue, &upstream->release, free_upstream);
}

struct channel *upstream_open(const struct channel_options *options, struct transfers *transfers,
                              bool old_sse, struct error *error)
{
    struct upstream *upstream = memory_new(sizeof(*upstream));
    if (!header_source_init(&upstream->source, &upstream->arena, options, error)) {
        free_upstream(&upstream->release);
        return NULL;
    }
    upstream->channel = (struct channel){
        .send = upstream_send, .release = upstream_release, .close = upstream_close};
    upstream->events = options->events;
    upstream->context = options->context;
    upstream->deferred_queue = options->deferred_queue;
    upstream->transfers = transfers;
    upstream->principal = options->principal;
    upstream->share = budget_share(options->environment->budget, options->principal);
    upstream->message_bytes = (size_t)options->policy->limits.message_bytes;
    upstream->old_sse = old_sse;
    upstream->url = arena_string(&upstream->arena, options->service->backend.url);
    if (old_sse)
        get(&stream_new(upstream, FOR_GET)->timer);
    else
        upstream->post_url = upstream->url;
    return &upstream->channel;
}
