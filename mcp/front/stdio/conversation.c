#include "mcp/front/stdio/conversation.h"

#include "mcp/front/question.h"
#include "mcp/front/submission.h"

#include <stdlib.h>

/* For calls that are open at the end of input, which a script's pipe would otherwise lose. */
#define LINGER_MS 5000
#define FLUSH_MS 1000

/* One line of the client, until it is answered. */
struct turn {
    struct submission submission;
    struct conversation *conversation;
};

static struct conversation *conversation_of(struct submission *submission)
{
    return CONTAINER_OF(submission, struct turn, submission)->conversation;
}

static void send_for_call(struct outlet *outlet, struct buffer *message)
{
    wire_send(&conversation_of(CONTAINER_OF(outlet, struct submission, outlet))->wire, message);
}

static void send_for_session(struct outlet *outlet, struct buffer *message)
{
    wire_send(&CONTAINER_OF(outlet, struct conversation, session.outlet)->wire, message);
}

static void send_error(struct conversation *conversation, struct slice id, struct rpc_error error)
{
    struct buffer message = {0};
    message_write_response(&message, id, &(struct outcome){.error = error});
    wire_send(&conversation->wire, &message);
    buffer_free(&message);
}

static void close_if_listening(struct submission *submission)
{
    if (submission->requests->listen)
        submission_end(submission, (struct ending){"the client closed its input", true});
}

static void waiting(struct submission *submission)
{
    if (conversation_of(submission)->input_ended)
        close_if_listening(submission);
}

static void finish(struct submission *submission, struct buffer *answer)
{
    struct conversation *conversation = conversation_of(submission);
    if (submission->error_code != 0 && submission_is(submission, "initialize"))
        conversation->initialized =
            false; /* the backend could not start; the client may try again */
    if (answer->length > 0)
        wire_send(&conversation->wire, answer);
    if (conversation->input_ended && !conversation->session.submissions.first)
        wire_end(&conversation->wire);
}

static void choose_era(struct conversation *conversation, enum era era)
{
    conversation->has_era = true;
    conversation->era = era;
}

static bool is_in_era(const struct conversation *conversation, enum era era)
{
    return conversation->has_era && conversation->era == era;
}

static struct rpc_error prepare_per_request(struct conversation *conversation,
                                            struct submission *submission,
                                            const struct envelope *envelope)
{
    struct arena *arena = &submission->arena;
    const struct message *message = &submission->requests->message;
    submission_set_envelope(submission, envelope);
    if (submission->batch || message->kind != MESSAGE_REQUEST)
        return submission_check_batch(submission, NULL);
    if (!envelope->present && submission_is(submission, "initialize"))
        return era_unsupported_version(
            arena, span_bytes(arena, span_get(message->params, "protocolVersion")));

    struct rpc_error error = envelope_check_form(envelope);
    if (!rpc_failed(error))
        error = envelope_check_version(arena, envelope);
    /* A client that probes may still fall back to the handshake. */
    if (!rpc_failed(error) && !submission_is(submission, "server/discover"))
        choose_era(conversation, ERA_PER_REQUEST);
    return error;
}

static struct rpc_error greet(struct conversation *conversation, struct submission *submission)
{
    if (conversation->initialized)
        return RPC_ERROR(RPC_INVALID_REQUEST, ALREADY_INITIALIZED);
    struct initialize_params initialize;
    struct rpc_error error = initialize_params_read(
        &submission->arena, submission->requests->message.params, &initialize);
    if (rpc_failed(error))
        return error;
    conversation->initialized = true;
    session_initialize(&conversation->session, &initialize);
    return RPC_OK;
}

static struct rpc_error prepare_handshake(struct conversation *conversation,
                                          struct submission *submission,
                                          const struct envelope *envelope)
{
    struct session *session = &conversation->session;
    struct rpc_error error = submission_check_batch(submission, session->initialize.revision);
    if (envelope->present && submission_wants_answer(submission))
        error = RPC_ERROR(RPC_INVALID_REQUEST,
                          "This connection began with a handshake, so a request has no envelope");
    else if (submission_is(submission, "initialize"))
        error = greet(conversation, submission);
    submission->can_ask = true;
    submission_set_initialize_params(submission, &session->initialize);
    return error;
}

static bool opens_handshake(const struct submission *submission)
{
    const struct message *message = &submission->requests->message;
    return submission_is(submission, "initialize") ||
           (message->kind == MESSAGE_NOTIFICATION && !submission->batch &&
            text_equal(message->method, "notifications/initialized"));
}

/* Until there is an era, a ping is answered, and anything else is held to the per-request rules. */
static struct rpc_error prepare(struct conversation *conversation, struct submission *submission)
{
    struct envelope envelope = envelope_of(&submission->requests->message);
    bool undecided = !conversation->has_era && !envelope.present;
    if (undecided && opens_handshake(submission)) {
        struct rpc_error error = prepare_handshake(conversation, submission, &envelope);
        if (!rpc_failed(error))
            choose_era(conversation, ERA_HANDSHAKE);
        return error;
    }
    if (is_in_era(conversation, ERA_HANDSHAKE) || (undecided && submission_is(submission, "ping")))
        return prepare_handshake(conversation, submission, &envelope);

    struct rpc_error error = prepare_per_request(conversation, submission, &envelope);
    if (undecided && rpc_failed(error))
        error.message =
            arena_format(&submission->arena, "Send initialize first, or else: %s", error.message);
    return error;
}

static bool is_notification(const struct submission *submission)
{
    return !submission->batch && submission->count > 0 &&
           submission->requests->message.kind == MESSAGE_NOTIFICATION;
}

static void line_arrived(struct wire *wire, const struct line *line)
{
    static const struct transport transport = {.waiting = waiting, .finish = finish};
    struct conversation *conversation = CONTAINER_OF(wire, struct conversation, wire);
    struct buffer bytes = {0};
    buffer_append(&bytes, line->text);
    struct submission *submission = submission_new(conversation->session.front, &transport,
                                                   sizeof(struct turn), conversation->auth, bytes);
    CONTAINER_OF(submission, struct turn, submission)->conversation = conversation;
    submission->session = &conversation->session;
    submission->outlet.send = send_for_call;

    struct rpc_error error = submission_parse(submission);
    if (line->oversized) /* the outline was parsed for the sake of its id */
        error = RPC_ERROR(RPC_INVALID_REQUEST, "The message is over limits.messageBytes");
    if (!rpc_failed(error))
        error = submission_check_auth_again(submission);
    if (!rpc_failed(error))
        error = prepare(conversation, submission);
    if (!rpc_failed(error)) {
        submission_start(submission);
        return;
    }
    if (!is_notification(submission))
        send_error(conversation, submission_id(submission), error);
    submission_discard(submission);
}

static void end_all(struct conversation *conversation, const char *reason)
{
    struct list *open = &conversation->session.submissions;
    while (open->first)
        submission_end(CONTAINER_OF(open->first, struct submission, link),
                       (struct ending){reason, true});
}

static void set_deadline(struct conversation *conversation, void (*passed)(struct deadline *),
                         int64_t delay_ms)
{
    deadline_set(&conversation->session.front->deadlines, &conversation->deadline, delay_ms,
                 passed);
}

/* A backend that is still starting has a deadline of its own, and the wait begins after it. */
static void linger_passed(struct deadline *deadline)
{
    struct conversation *conversation = CONTAINER_OF(deadline, struct conversation, deadline);
    LIST_EACH (link, &conversation->session.submissions) {
        if (CONTAINER_OF(link, struct submission, link)->looking_up) {
            set_deadline(conversation, linger_passed, LINGER_MS);
            return;
        }
    }
    end_all(conversation, "the client closed its input");
}

static void input_ended(struct wire *wire)
{
    struct conversation *conversation = CONTAINER_OF(wire, struct conversation, wire);
    struct session *session = &conversation->session;
    conversation->input_ended = true;
    session_set_reachable(session, false);
    LIST_EACH (link, &session->submissions)
        submission_stop_asking(CONTAINER_OF(link, struct submission, link));
    questions_fail(&session->questions);
    LIST_EACH (link, &session->submissions)
        close_if_listening(CONTAINER_OF(link, struct submission, link));
    if (session->submissions.first)
        set_deadline(conversation, linger_passed, LINGER_MS);
    else
        wire_end(wire);
}

static void closed(struct wire *wire)
{
    struct conversation *conversation = CONTAINER_OF(wire, struct conversation, wire);
    end_all(conversation, "the client left");
    session_close(&conversation->session);
    deadline_clear(&conversation->deadline);
    list_remove(&conversation->link);
    free(conversation);
}

struct conversation *conversation_new(struct front *front, const struct auth_context *auth)
{
    struct conversation *conversation = memory_new(sizeof *conversation);
    conversation->auth = auth;
    conversation->wire = (struct wire){
        .limits = &auth->policy->limits,
        .line = line_arrived,
        .input_ended = input_ended,
        .closed = closed,
    };
    uv_pipe_init(front->environment->loop, &conversation->wire.pipe, 0);
    session_open(&conversation->session, front);
    conversation->session.outlet.send = send_for_session;
    session_set_reachable(&conversation->session, true);
    return conversation;
}

static void flush_passed(struct deadline *deadline)
{
    wire_close(&CONTAINER_OF(deadline, struct conversation, deadline)->wire);
}

void conversation_stop(struct conversation *conversation)
{
    end_all(conversation, "the server is stopping");
    wire_end(&conversation->wire);
    set_deadline(conversation, flush_passed, FLUSH_MS);
}
