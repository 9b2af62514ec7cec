/* GET and DELETE. Both act on a session, so they exist only in the handshake era. */
#include "mcp/front/http/headers.h"
#include "mcp/front/http/methods.h"
#include "mcp/front/http/reply.h"
#include "mcp/front/submission.h"

/* NULL once the request has been refused. */
static struct http_session *named_session(struct sessions *sessions, struct reading *reading,
                                          struct http_exchange *exchange,
                                          const struct auth_context *auth)
{
    const struct http_request *request = http_exchange_request(exchange);
    const char *version = http_header(request, HEADER_VERSION);
    const char *id = http_header(request, HEADER_SESSION);
    struct rpc_error error = headers_check_version(request);
    if (rpc_failed(error)) {
        reply_error(exchange, 400, SLICE_ABSENT, error);
        return NULL;
    }
    /* 405 is the only status that tells a client to carry on without this method. */
    if (!id || text_equal(version, VERSION_PER_REQUEST)) {
        http_add_header(http_exchange_response(exchange), "Allow", "POST");
        reply_refusal(exchange, 405, "GET and DELETE need a session, which initialize opens");
        return NULL;
    }
    struct http_session *session = NULL;
    enum store_result found = sessions_find(sessions, reading, request->arena, auth, id, &session);
    if (found != STORE_OK)
        reply_no_session(exchange, SLICE_ABSENT, found);
    return session;
}

void get_serve(struct sessions *sessions, struct reading *reading, struct http_exchange *exchange,
               const struct auth_context *auth)
{
    struct http_session *session = named_session(sessions, reading, exchange, auth);
    if (!session)
        return;
    const struct account *account = front_account(sessions->front, &auth->principal);
    struct overload overload =
        front_overload(sessions->front, account, &auth->policy->limits, 1, 0);
    if (overload.reason) {
        reply_error(exchange, overload.is_own ? 429 : 503, SLICE_ABSENT,
                    RPC_ERROR(RPC_INTERNAL_ERROR, overload.reason));
        return;
    }
    session_use(&session->session, auth);
    const char *last_event_id = http_header(http_exchange_request(exchange), "Last-Event-ID");
    enum stream_refusal refusal = streams_connect(
        &session->streams, exchange, auth, last_event_id && *last_event_id ? last_event_id : NULL);
    if (refusal == STREAM_TAKEN)
        reply_refusal(exchange, 409, "This session has a GET stream open already");
    else if (refusal == STREAM_UNKNOWN)
        reply_refusal(exchange, 400, "Last-Event-ID names no stream that has more to send");
}

/* A session's end is stored before the reply, or else a restart would bring the session back. */
struct deletion {
    struct job job;
    struct arena arena;
    struct sessions *sessions;
    struct http_exchange *exchange; /* NULL if the client left */
    const char *id;
    struct ended_session ended;
    enum store_result result;
};

static void record_end(struct job *job)
{
    struct deletion *deletion = CONTAINER_OF(job, struct deletion, job);
    deletion->result =
        store_end_session(deletion->sessions->front->environment->store, &deletion->ended);
}

static void end_recorded(struct job *job)
{
    struct deletion *deletion = CONTAINER_OF(job, struct deletion, job);
    if (deletion->result == STORE_OK)
        sessions_end(deletion->sessions, deletion->id);
    if (deletion->exchange && deletion->result == STORE_OK)
        reply_empty(deletion->exchange, 200);
    else if (deletion->exchange)
        reply_no_session(deletion->exchange, SLICE_ABSENT, deletion->result);
    struct arena arena = deletion->arena;
    arena_free(&arena);
}

static void client_left(void *state)
{
    ((struct deletion *)state)->exchange = NULL;
}

/* Ending a session cancels its calls. */
static bool may_end(const struct http_session *session, const struct auth_context *auth)
{
    LIST_EACH (link, &session->session.submissions) {
        if (!submission_may_be_ended_by(CONTAINER_OF(link, struct submission, link), auth))
            return false;
    }
    return true;
}

void delete_serve(struct sessions *sessions, struct reading *reading,
                  struct http_exchange *exchange, const struct auth_context *auth)
{
    struct http_session *session = named_session(sessions, reading, exchange, auth);
    if (!session)
        return;
    if (!may_end(session, auth)) {
        reply_refusal(exchange, 403, "This session has a call open that this token may not make");
        return;
    }
    struct arena arena = {0};
    struct deletion *deletion = arena_new(&arena, sizeof *deletion);
    *deletion = (struct deletion){
        .job = {.work = record_end, .done = end_recorded},
        .sessions = sessions,
        .exchange = exchange,
        .id = arena_string(&arena, session->id),
        .ended.nonce = arena_string(&arena, session->nonce),
        .ended.subject = arena_string(&arena, principal_subject(&arena, &auth->principal)),
        .ended.expires_at = session->expires_at,
        .result = STORE_BUSY,
    };
    deletion->job.sender.name = deletion->ended.subject;
    deletion->arena = arena;
    http_exchange_set_state(exchange, deletion);
    http_exchange_watch(exchange, client_left);
    if (!workers_submit(sessions->front->environment->workers, LANE_TOKEN, &deletion->job))
        end_recorded(&deletion->job);
}
