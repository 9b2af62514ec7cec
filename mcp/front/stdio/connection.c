#include "mcp/front/stdio/connection.h"

#include "mcp/front/question.h"
#include "mcp/front/submission.h"

#include <stdlib.h>

/*
 * How long calls may go on after the end of input. A script that pipes requests in would otherwise
 * lose their answers.
 */
#define LINGER_MS 5000
#define FLUSH_MS 1000

/* One line of the client, until it is answered. */
struct stdio_submission {
    struct submission submission;
    struct stdio_connection *connection;
};

static struct stdio_connection *connection_of(struct submission *submission)
{
    return CONTAINER_OF(submission, struct stdio_submission, submission)->connection;
}

static void send_for_call(struct outlet *outlet, struct buffer *message)
{
    line_socket_send(&connection_of(CONTAINER_OF(outlet, struct submission, outlet))->socket,
                     message);
}

static void send_for_session(struct outlet *outlet, struct buffer *message)
{
    line_socket_send(&CONTAINER_OF(outlet, struct stdio_connection, session.outlet)->socket,
                     message);
}

static void send_error(struct stdio_connection *connection, struct slice id, struct rpc_error error)
{
    struct buffer message = {0};
    message_write_response(&message, id, &(struct outcome){.error = error});
    line_socket_send(&connection->socket, &message);
    buffer_free(&message);
}

static void close_if_listening(struct submission *submission)
{
    if (submission->requests->listen)
        submission_end(submission, (struct ending){"the client closed its input", true});
}

static void waiting(struct submission *submission)
{
    if (connection_of(submission)->input_ended)
        close_if_listening(submission);
}

static void finish(struct submission *submission, struct buffer *answer)
{
    struct stdio_connection *connection = connection_of(submission);
    if (submission->error_code != 0 && submission_is(submission, "initialize"))
        connection->initialized = false; /* the backend could not start; the client may try again */
    if (answer->length > 0)
        line_socket_send(&connection->socket, answer);
    if (connection->input_ended && !connection->session.submissions.first)
        line_socket_end(&connection->socket);
}

static void choose_era(struct stdio_connection *connection, enum era era)
{
    connection->has_era = true;
    connection->era = era;
}

static bool is_in_era(const struct stdio_connection *connection, enum era era)
{
    return connection->has_era && connection->era == era;
}

static struct rpc_error prepare_per_request(struct stdio_connection *connection,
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
        choose_era(connection, ERA_PER_REQUEST);
    return error;
}

static struct rpc_error accept_initialize(struct stdio_connection *connection,
                                          struct submission *submission)
{
    if (connection->initialized)
        return RPC_ERROR(RPC_INVALID_REQUEST, ALREADY_INITIALIZED);
    struct initialize_params initialize;
    struct rpc_error error = initialize_params_read(
        &submission->arena, submission->requests->message.params, &initialize);
    if (rpc_failed(error))
        return error;
    connection->initialized = true;
    session_initialize(&connection->session, &initialize);
    return RPC_OK;
}

static struct rpc_error prepare_handshake(struct stdio_connection *connection,
                                          struct submission *submission,
                                          const struct envelope *envelope)
{
    struct session *session = &connection->session;
    struct rpc_error error = submission_check_batch(submission, session->initialize.revision);
    if (envelope->present && submission_count_calls(submission) > 0)
        error = RPC_ERROR(RPC_INVALID_REQUEST,
                          "This connection began with a handshake, so a request has no envelope");
    else if (submission_is(submission, "initialize"))
        error = accept_initialize(connection, submission);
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
static struct rpc_error prepare(struct stdio_connection *connection, struct submission *submission)
{
    struct envelope envelope = envelope_of(&submission->requests->message);
    bool undecided = !connection->has_era && !envelope.present;
    if (undecided && opens_handshake(submission)) {
        struct rpc_error error = prepare_handshake(connection, submission, &envelope);
        if (!rpc_failed(error))
            choose_era(connection, ERA_HANDSHAKE);
        return error;
    }
    if (is_in_era(connection, ERA_HANDSHAKE) || (undecided && submission_is(submission, "ping")))
        return prepare_handshake(connection, submission, &envelope);

    struct rpc_error error = prepare_per_request(connection, submission, &envelope);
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

/* Reads ahead what each line's check will need, so that the lines keep their order. */
static bool is_ready(struct line_socket *socket)
{
    struct stdio_connection *connection = CONTAINER_OF(socket, struct stdio_connection, socket);
    struct reading *reading = &connection->reading;
    if (!store_is_remote(reading->environment->store))
        return true;
    if (!connection->awaits_reading)
        reading_end(reading);
    struct arena arena = {0};
    struct auth_context auth = *connection->auth;
    auth_context_check(reading, &arena, &auth);
    arena_free(&arena);
    connection->awaits_reading = reading_is_waiting(reading);
    return !connection->awaits_reading;
}

static void user_was_read(struct reading *reading)
{
    line_socket_continue(&CONTAINER_OF(reading, struct stdio_connection, reading)->socket);
}

static void line_arrived(struct line_socket *socket, const struct line *line)
{
    static const struct transport transport = {.waiting = waiting, .finish = finish};
    struct stdio_connection *connection = CONTAINER_OF(socket, struct stdio_connection, socket);
    struct buffer bytes = {0};
    buffer_append(&bytes, line->text);
    struct submission *submission =
        submission_new(connection->session.front, &transport, sizeof(struct stdio_submission),
                       connection->auth, bytes);
    CONTAINER_OF(submission, struct stdio_submission, submission)->connection = connection;
    submission->session = &connection->session;
    submission->outlet.send = send_for_call;

    struct rpc_error error = submission_parse(submission);
    if (line->oversized) /* only an outline was parsed, to get the id */
        error = RPC_ERROR(RPC_INVALID_REQUEST, "The message is over limits.messageBytes");
    if (!rpc_failed(error))
        error = submission_check_auth_again(submission, &connection->reading);
    if (!rpc_failed(error))
        error = prepare(connection, submission);
    if (!rpc_failed(error)) {
        submission_start(submission);
        return;
    }
    if (!is_notification(submission))
        send_error(connection, submission_id(submission), error);
    submission_discard(submission);
}

static void end_all(struct stdio_connection *connection, const char *reason)
{
    struct list *open = &connection->session.submissions;
    while (open->first)
        submission_end(CONTAINER_OF(open->first, struct submission, link),
                       (struct ending){reason, true});
}

static void set_deadline(struct stdio_connection *connection, void (*passed)(struct deadline *),
                         int64_t delay_ms)
{
    deadline_set(&connection->session.front->deadlines, &connection->deadline, delay_ms, passed);
}

/* A backend that is still starting has a deadline of its own, and the wait begins after it. */
static void linger_passed(struct deadline *deadline)
{
    struct stdio_connection *connection = CONTAINER_OF(deadline, struct stdio_connection, deadline);
    LIST_EACH (link, &connection->session.submissions) {
        if (CONTAINER_OF(link, struct submission, link)->looking_up) {
            set_deadline(connection, linger_passed, LINGER_MS);
            return;
        }
    }
    end_all(connection, "the client closed its input");
}

static void input_ended(struct line_socket *socket)
{
    struct stdio_connection *connection = CONTAINER_OF(socket, struct stdio_connection, socket);
    struct session *session = &connection->session;
    connection->input_ended = true;
    session_set_reachable(session, false);
    LIST_EACH (link, &session->submissions)
        submission_stop_asking(CONTAINER_OF(link, struct submission, link));
    questions_fail(&session->questions);
    LIST_EACH (link, &session->submissions)
        close_if_listening(CONTAINER_OF(link, struct submission, link));
    if (session->submissions.first)
        set_deadline(connection, linger_passed, LINGER_MS);
    else
        line_socket_end(socket);
}

static void closed(struct line_socket *socket)
{
    struct stdio_connection *connection = CONTAINER_OF(socket, struct stdio_connection, socket);
    end_all(connection, "the client left");
    session_close(&connection->session);
    deadline_clear(&connection->deadline);
    reading_end(&connection->reading);
    list_remove(&connection->link);
    free(connection);
}

struct stdio_connection *stdio_connection_new(struct front *front, const struct auth_context *auth)
{
    struct stdio_connection *connection = memory_new(sizeof *connection);
    connection->auth = auth;
    connection->reading =
        (struct reading){.environment = front->environment, .ready = user_was_read};
    connection->socket = (struct line_socket){
        .limits = &auth->policy->limits,
        .is_ready = is_ready,
        .line = line_arrived,
        .input_ended = input_ended,
        .closed = closed,
    };
    uv_pipe_init(front->environment->loop, &connection->socket.pipe, 0);
    session_open(&connection->session, front);
    connection->session.outlet.send = send_for_session;
    session_set_reachable(&connection->session, true);
    return connection;
}

static void flush_passed(struct deadline *deadline)
{
    line_socket_close(&CONTAINER_OF(deadline, struct stdio_connection, deadline)->socket);
}

void stdio_connection_stop(struct stdio_connection *connection)
{
    end_all(connection, "the server is stopping");
    line_socket_end(&connection->socket);
    set_deadline(connection, flush_passed, FLUSH_MS);
}
