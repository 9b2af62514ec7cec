/*
 * A POST of either era. Its reply is one JSON body unless something has to go ahead of the answer
 * or the answer is slow; then it becomes an event stream, which in a session can be resumed.
 */
#include "mcp/front/authorize_submission.h"
#include "mcp/front/http/headers.h"
#include "mcp/front/http/methods.h"
#include "mcp/front/http/reply.h"
#include "mcp/front/submission.h"
#include "mcp/gate/gate.h"

/* Replaces a streamAfterMs of 0 when the HTTP status depends on the answer. */
#define STATUS_WAIT_MS 10000

struct post {
    struct submission submission;
    struct sessions *sessions;
    struct http_session *session;        /* NULL unless the request named one, or has opened one */
    struct initialize_params initialize; /* of an initialize; otherwise it has no revision */

    struct http_exchange *exchange; /* NULL once `stream` owns it, or the client has left */
    struct stream *stream;
    bool streaming;
    bool accepts_json;
    bool accepts_stream;
    struct deadline deadline;
};

static struct post *post_of(struct submission *submission)
{
    return CONTAINER_OF(submission, struct post, submission);
}

static bool is_handshake(const struct post *post)
{
    return post->submission.caller.era == ERA_HANDSHAKE;
}

static struct http_session *open_session(struct post *post)
{
    struct http_session *session =
        sessions_create(post->sessions, &post->submission.auth, &post->initialize);
    http_add_header(http_exchange_response(post->exchange), HEADER_SESSION, session->id);
    return session;
}

static void begin_stream(struct post *post)
{
    deadline_clear(&post->deadline);
    if (post->streaming || !post->exchange)
        return;
    post->streaming = true;
    if (post->session) {
        post->stream =
            stream_begin(&post->session->streams, post->exchange, &post->submission.auth);
        post->exchange = NULL;
        return;
    }
    /* The id is a header, so a slow initialize has to send it ahead of its result. */
    if (post->initialize.revision && post->submission.looking_up)
        open_session(post);
    http_exchange_begin_stream(post->exchange);
}

static void send_event(struct outlet *outlet, struct buffer *message)
{
    struct post *post = CONTAINER_OF(outlet, struct post, submission.outlet);
    begin_stream(post);
    if (post->stream)
        stream_send(post->stream, message);
    else if (post->exchange)
        http_exchange_send_event(post->exchange,
                                 &(struct stream_event){.data = buffer_slice(message)});
}

static void answer_is_slow(struct deadline *deadline)
{
    begin_stream(CONTAINER_OF(deadline, struct post, deadline));
}

static bool streams_at_once(const struct post *post)
{
    return post->accepts_stream && is_handshake(post) &&
           post->submission.auth.service->stream_after_ms == 0;
}

static void stream_if_slow(struct post *post)
{
    int64_t delay_ms = post->submission.auth.service->stream_after_ms;
    if (post->accepts_stream && !post->streaming && !deadline_is_set(&post->deadline))
        deadline_set(&post->submission.front->deadlines, &post->deadline,
                     delay_ms > 0 ? delay_ms : STATUS_WAIT_MS, answer_is_slow);
}

/* A stream always has status 200, so none is begun while the reply may still be a step-up 403. */
static void loading(struct submission *submission)
{
    if (!submission_may_need_step_up(submission))
        stream_if_slow(post_of(submission));
}

static void waiting(struct submission *submission)
{
    struct post *post = post_of(submission);
    if (streams_at_once(post))
        begin_stream(post);
    else
        stream_if_slow(post);
}

/* In the per-request era the error's code alone picks the status, whoever raised it. */
static unsigned status_of(const struct post *post)
{
    if (post->submission.obstacle == OBSTACLE_BUSY)
        return 429;
    if (post->submission.obstacle == OBSTACLE_OVERLOAD)
        return 503;
    switch (is_handshake(post) ? 0 : post->submission.error_code) {
    case RPC_PARSE_ERROR:
    case RPC_INVALID_REQUEST:
    case RPC_INVALID_PARAMS:
    case RPC_HEADER_MISMATCH:
    case RPC_MISSING_CAPABILITY:
    case RPC_UNSUPPORTED_VERSION:
        return 400;
    case RPC_METHOD_NOT_FOUND:
        return 404;
    default:
        return 200;
    }
}

/* Clients that read a stream expect one message in each event, even after a batch. */
static void finish_stream(struct post *post, struct buffer *answer)
{
    struct outlet *outlet = &post->submission.outlet;
    begin_stream(post);
    if (post->stream)
        stream_expect(post->stream, answer->length);
    else if (post->exchange)
        http_exchange_expect_events(post->exchange, answer->length);
    struct slice rest = post->submission.batch ? span_inside(buffer_slice(answer)) : SLICE_ABSENT;
    for (struct slice element; rest.data && span_next_element(&rest, &element);) {
        struct buffer message = {0};
        buffer_append(&message, element);
        send_event(outlet, &message);
        buffer_free(&message);
    }
    if (!post->submission.batch)
        send_event(outlet, answer);
    if (post->stream)
        stream_finish(post->stream);
    else if (post->exchange)
        http_exchange_end(post->exchange);
}

static void finish(struct submission *submission, struct buffer *answer)
{
    struct post *post = post_of(submission);
    struct http_exchange *exchange = post->exchange;
    deadline_clear(&post->deadline);
    if (post->streaming) {
        finish_stream(post, answer);
        return;
    }
    if (!exchange)
        return;
    if (post->initialize.revision && submission->error_code == 0)
        post->session = open_session(post);

    if (submission->obstacle == OBSTACLE_SCOPE) {
        gate_ask_for_scopes(http_exchange_request(exchange), http_exchange_response(exchange),
                            &submission->auth, submission->needed);
        http_exchange_reply(exchange);
    } else if (answer->length == 0) {
        reply_empty(exchange, 202);
    } else if (status_of(post) == 200 && (!post->accepts_json || streams_at_once(post))) {
        finish_stream(post, answer);
    } else {
        reply_json(exchange, status_of(post), answer);
    }
}

static struct rpc_error check_call(struct request *request, struct slice definition)
{
    struct post *post = post_of(request->submission);
    if (is_handshake(post))
        return RPC_OK;
    return headers_check_arguments(http_exchange_request(post->exchange), &post->submission.arena,
                                   &request->message, definition);
}

/* A per-request client cancels by disconnecting. A handshake client must send a cancellation. */
static void client_left(void *state)
{
    struct post *post = state;
    post->exchange = NULL;
    if (is_handshake(post))
        submission_lose_client(&post->submission);
    else
        submission_end(&post->submission, (struct ending){"the client left", false});
}

/* Returns false, so that a check can end with it. */
static bool refuse(struct post *post, unsigned status, struct rpc_error error)
{
    reply_error(post->exchange, status, submission_id(&post->submission), error);
    return false;
}

static bool prepare_per_request(struct post *post, const struct envelope *envelope)
{
    struct submission *submission = &post->submission;
    const struct http_request *request = http_exchange_request(post->exchange);
    const struct message *message = &submission->requests->message;
    struct rpc_error error = submission_check_batch(submission, NULL);
    if (rpc_failed(error))
        return refuse(post, 400, error);

    if (message->kind == MESSAGE_REQUEST)
        error = headers_check_request(request, &submission->arena, message, envelope);
    else
        error = headers_check_version(request);
    if (!rpc_failed(error) && message->kind == MESSAGE_RESPONSE)
        error = RPC_ERROR(RPC_INVALID_REQUEST, "In this revision a client sends no responses");
    if (rpc_failed(error))
        return refuse(post, 400, error);
    if (!post->accepts_stream && submission_is(submission, "subscriptions/listen"))
        return refuse(post, 406,
                      RPC_ERROR(RPC_INVALID_REQUEST, "Accept must allow text/event-stream"));
    submission_set_envelope(submission, envelope);
    return true;
}

/* An initialize may carry the id of a session that is gone. It still gets a new session. */
static bool prepare_initialize(struct post *post)
{
    struct submission *submission = &post->submission;
    if (post->session)
        return refuse(post, 400, RPC_ERROR(RPC_INVALID_REQUEST, ALREADY_INITIALIZED));
    struct rpc_error error = initialize_params_read(
        &submission->arena, submission->requests->message.params, &post->initialize);
    if (rpc_failed(error))
        return refuse(post, 400, error);
    submission_set_initialize_params(submission, &post->initialize);
    return true;
}

static bool prepare_handshake(struct post *post, struct reading *reading, const char *version)
{
    struct submission *submission = &post->submission;
    const struct auth_context *auth = &submission->auth;
    const char *id = http_header(http_exchange_request(post->exchange), HEADER_SESSION);
    enum store_result found = id && *id ? sessions_find(post->sessions, reading, &submission->arena,
                                                        auth, id, &post->session)
                                        : STORE_OK;
    if (submission_is(submission, "initialize") && !store_is_unavailable(found))
        return prepare_initialize(post);
    if (found != STORE_OK) {
        reply_no_session(post->exchange, submission_id(submission), found);
        return false;
    }

    const struct revision *header_revision =
        version ? revision_named(slice_of(version)) : revision_assumed();
    struct rpc_error error = submission_check_batch(submission, header_revision);
    if (post->session && !rpc_failed(error))
        error = submission_check_batch(submission, post->session->session.initialize.revision);
    if (rpc_failed(error))
        return refuse(post, 400, error);

    struct http_session *session =
        post->session ? post->session : sessions_for_grant(post->sessions, auth);
    submission->session = &session->session;
    submission->can_ask = post->session && post->accepts_stream;
    submission_set_initialize_params(submission, &session->session.initialize);
    return true;
}

static bool prepare(struct post *post, struct reading *reading)
{
    struct rpc_error error = submission_parse(&post->submission);
    if (rpc_failed(error))
        return refuse(post, 400, error);
    const char *version = http_header(http_exchange_request(post->exchange), HEADER_VERSION);
    const struct message *first = &post->submission.requests->message;
    struct envelope envelope = envelope_of(first);
    return era_of(first, &envelope, version) == ERA_HANDSHAKE
               ? prepare_handshake(post, reading, version)
               : prepare_per_request(post, &envelope);
}

void post_serve(struct sessions *sessions, struct reading *reading, struct http_exchange *exchange,
                const struct auth_context *auth)
{
    static const struct transport transport = {check_call, loading, waiting, finish, true};
    const struct http_request *request = http_exchange_request(exchange);
    struct post *post = post_of(submission_new(sessions->front, &transport, sizeof *post, auth,
                                               http_exchange_take_body(exchange)));
    post->sessions = sessions;
    post->exchange = exchange;
    post->accepts_json = http_accepts(request, "application/json");
    post->accepts_stream = http_accepts(request, "text/event-stream");
    post->submission.outlet.send = post->accepts_stream ? send_event : NULL;
    if (!prepare(post, reading)) {
        submission_discard(&post->submission);
        return;
    }
    http_exchange_set_state(exchange, post);
    http_exchange_watch(exchange, client_left);
    submission_start(&post->submission);
}
