#include "mcp/backend/channel/recovery.h"

#include "mcp/backend/channel/diagnosis.h"

#define RESUME_FAILURES_MAX 3
#define PING_TIMEOUT_MS 2000
#define PING "{\"jsonrpc\":\"2.0\",\"id\":\"postern-ping\",\"method\":\"ping\"}"

static bool has_open(const struct upstream *upstream, enum purpose purpose)
{
    LIST_EACH (link, &upstream->streams) {
        const struct stream *stream = stream_of(link);
        if (stream->purpose == purpose && (stream->transfer || stream->awaits_token) &&
            !stream->answered)
            return true;
    }
    return false;
}

bool recovery_ping(struct upstream *upstream)
{
    if (!upstream->version || text_equal(upstream->version, VERSION_PER_REQUEST) ||
        upstream->old_sse)
        return false;
    if (has_open(upstream, FOR_PING))
        return true;
    struct transfer_request request = stream_request(upstream, "POST", upstream->principal);
    buffer_append_text(&request.body, PING);
    request.timeout_ms = PING_TIMEOUT_MS;
    stream_post(stream_new(upstream, FOR_PING), request);
    return true;
}

static bool may_resume(const struct stream *stream)
{
    const struct upstream *upstream = stream->upstream;
    return stream->reader.last_id.length > 0 && (stream->is_events || stream->status == 0) &&
           stream->failures <= RESUME_FAILURES_MAX && !upstream->old_sse &&
           !text_equal(upstream->version, VERSION_PER_REQUEST);
}

static void request_ended(struct arena *arena, struct stream *stream, struct diagnosis diagnosis,
                          bool whole)
{
    struct upstream *upstream = stream->upstream;
    bool accepted = whole && stream->status < 300;
    /* A request that the upstream has begun on must not be sent again. */
    diagnosis.failure.session_lost &= !stream->has_opened;
    if (!upstream->old_sse && !stream->answered && !diagnosis.failure.session_lost &&
        diagnosis.has_message)
        upstream->events->received(upstream->context, buffer_slice(&stream->body.bytes),
                                   stream->body.oversized, stream->request);

    if (!stream->upstream || stream->answered || (accepted && upstream->old_sse)) {
        stream_end(stream);
    } else if (may_resume(stream)) {
        stream_get_later(stream);
    } else {
        if (!diagnosis.failure.why)
            diagnosis.failure.why = diagnosis_of_silence(arena, stream);
        stream_lose(stream, stream->request, &diagnosis.failure);
    }
}

static void one_way_ended(struct stream *stream, const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    if (stream->completes_handshake && (upstream->old_sse || failure->session_lost))
        stream_let_calls_through(upstream);
    else if (stream->completes_handshake)
        stream_open_get(upstream);
    stream_lose(stream, 0, failure);
}

static void get_stream_ended(struct arena *arena, struct stream *stream,
                             const struct delivery_failure *failure)
{
    struct upstream *upstream = stream->upstream;
    if (upstream->old_sse && failure->login) {
        stream_lose(stream, 0, failure);
        return;
    }
    if (upstream->old_sse) {
        const char *why = stream->is_events ? "it closed its event stream" : failure->why;
        upstream->events->ended(upstream->context, why ? why : diagnosis_of_silence(arena, stream));
        return;
    }
    stream_let_calls_through(upstream);
    bool refused = !stream->is_events && stream->status != 0 && stream->status < 500;
    if (refused && (!stream->has_opened || stream->status == 405)) {
        stream_end(stream); /* a server need not offer this stream */
    } else if (failure->session_lost) {
        stream_lose(stream, 0, failure);
    } else {
        if (refused)
            buffer_clear(&stream->reader.last_id);
        stream_get_later(stream);
    }
}

/* A gateway's 502 to 504 is usually brief, and a new session would end the open calls. */
static bool shows_lost_session(struct upstream *upstream, const struct diagnosis *ping)
{
    if (!ping->may_be_lost_session || ping->blames_session || ping->failure.status < 502)
        return ping->may_be_lost_session;
    return ++upstream->gateway_refusals > 1 && !has_open(upstream, FOR_REQUEST);
}

static struct stream *first_awaiting_ping(const struct upstream *upstream)
{
    LIST_EACH (link, &upstream->streams) {
        if (stream_of(link)->awaits_ping)
            return stream_of(link);
    }
    return NULL;
}

static void ping_ended(struct arena *arena, struct stream *ping, struct diagnosis diagnosis)
{
    struct upstream *upstream = ping->upstream;
    bool lost = diagnosis.failure.session_lost = shows_lost_session(upstream, &diagnosis);
    stream_lose(ping, 0, &diagnosis.failure);
    for (struct stream *stream; (stream = first_awaiting_ping(upstream));) {
        struct diagnosis own = diagnose(arena, stream, NULL);
        /* After any other reply the call may have run, and must not be sent again. */
        own.failure.session_lost =
            lost && (stream->status / 100 == 4 || (own.blames_session && diagnosis.blames_session));
        stream->awaits_ping = false;
        request_ended(arena, stream, own, true);
    }
}

void recovery_request_ended(struct stream *stream, const char *failure)
{
    struct arena arena = {0};
    struct diagnosis diagnosis = diagnose(&arena, stream, failure);
    bool in_doubt = diagnosis.may_be_lost_session && !diagnosis.failure.session_lost;
    if (stream->purpose == FOR_PING)
        ping_ended(&arena, stream, diagnosis);
    else if (stream->purpose == FOR_ONE_WAY)
        one_way_ended(stream, &diagnosis.failure);
    else if (stream->purpose == FOR_GET)
        get_stream_ended(&arena, stream, &diagnosis.failure);
    else if (in_doubt && !stream->answered && recovery_ping(stream->upstream))
        stream->awaits_ping = true;
    else
        request_ended(&arena, stream, diagnosis, !failure && !diagnosis.failure.login);
    arena_free(&arena);
}
