#include "mcp/backend/channel/upstream.h"

#include "mcp/backend/channel/bearer.h"

#include <stdlib.h>

#define ONE_WAY_MAX 256
#define ONE_WAY_TIMEOUT_MS 30000
#define DELETE_TIMEOUT_MS 2000
#define LINGER_MS 1000 /* for a stream to end after its answer, so that its connection is kept */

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
    stream->opens_session = text_equal(info->method, "initialize");
    if (stream->opens_session)
        upstream->session = NULL; /* of an initialize that was refused */
    stream->completes_handshake = text_equal(info->method, "notifications/initialized");
    stream->keeps_cookies = upstream->principal || !info->principal;
    /* Calls wait for notifications/initialized, and for the GET stream that follows it. */
    channel->congested |= stream->completes_handshake;
    upstream->version = info->version;

    struct transfer_request request = stream_request(upstream, "POST", info->principal);
    if (text_equal(info->version, VERSION_PER_REQUEST))
        headers_add_from_message(&request.headers, info);
    request.body = buffer_take(&channel->outbox);
    request.timeout_ms = info->request ? 0 : ONE_WAY_TIMEOUT_MS;
    stream_post(stream, request);
}

static void stop_lingering(uv_timer_t *timer)
{
    stream_end(CONTAINER_OF(timer, struct stream, timer));
}

static void upstream_release(struct channel *channel, int64_t request, bool answered)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    LIST_EACH (link, &upstream->streams) {
        struct stream *stream = stream_of(link);
        if (stream->request != request)
            continue;
        stream->answered = true;
        if (answered && stream->transfer)
            uv_timer_start(&stream->timer, stop_lingering, LINGER_MS, 0);
        else
            stream_end(stream);
        return;
    }
}

static bool upstream_reidentify(struct channel *channel)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    if (upstream->old_sse)
        return false; /* its stream is its session */
    LIST_EACH (link, &upstream->streams) {
        struct stream *stream = stream_of(link);
        if (stream->purpose == FOR_GET && stream->transfer) {
            transfer_cancel(stream->transfer);
            stream_get(stream);
        }
    }
    return true;
}

static void free_upstream(struct deferred *deferred)
{
    struct upstream *upstream = CONTAINER_OF(deferred, struct upstream, release);
    curl_slist_free_all(upstream->cookies);
    arena_free(&upstream->arena);
    free(upstream);
}

static void upstream_close(struct channel *channel)
{
    struct upstream *upstream = CONTAINER_OF(channel, struct upstream, channel);
    upstream->events = NULL;
    LIST_EACH (link, &upstream->streams)
        stream_end(stream_of(link));
    if (upstream->session) {
        struct transfer_request request = stream_request(upstream, "DELETE", upstream->principal);
        request.timeout_ms = DELETE_TIMEOUT_MS;
        bearer_authorize(upstream->bearer, &request.headers);
        transfer_start(upstream->transfers, request, NULL, NULL);
    }
    bearer_close(upstream->bearer);
    deferred_add(upstream->deferred_queue, &upstream->release, free_upstream);
}

struct channel *upstream_open(const struct channel_options *options, bool old_sse,
                              struct error *error)
{
    struct upstream *upstream = memory_new(sizeof(*upstream));
    if (!header_source_init(&upstream->source, &upstream->arena, options, error)) {
        free_upstream(&upstream->release);
        return NULL;
    }
    upstream->channel = (struct channel){
        .send = upstream_send,
        .release = upstream_release,
        .reidentify = upstream_reidentify,
        .close = upstream_close,
    };
    upstream->events = options->events;
    upstream->context = options->context;
    upstream->loop = options->environment->loop;
    upstream->deferred_queue = options->deferred_queue;
    upstream->transfers = options->transfers;
    upstream->principal = options->principal;
    upstream->share = budget_share(options->environment->budget, options->principal);
    upstream->message_bytes = (size_t)options->policy->limits.message_bytes;
    upstream->bearer = bearer_new(upstream, options);
    upstream->old_sse = old_sse;
    upstream->url = arena_string(&upstream->arena, options->service->backend.url);
    upstream->is_loopback = url_host_is_loopback(upstream->source.url.host);
    upstream->ca_file = arena_string(&upstream->arena, options->service->backend.ca_file);
    if (old_sse)
        stream_get(stream_new(upstream, FOR_GET));
    else
        upstream->post_url = upstream->url;
    return &upstream->channel;
}
