#include "mcp/host.h"

#include "mcp/front/http/methods.h"
#include "mcp/front/http/reply.h"
#include "mcp/gate/gate.h"
#include "web/cors.h"

#include <stdlib.h>

struct mcp_host {
    struct front front;
    struct sessions sessions;
    bool stopped;
};

/* The gate's decision on a request's headers, and when it was made. */
struct admitted {
    struct auth_context auth;
    uint64_t at;
    struct proof_check *proof; /* NULL for a bearer token, and once confirmed */

    struct mcp_host *host;
    struct http_exchange *exchange;
    struct reading reading;
    bool has_seen_body;  /* current_auth() has kept `reading`, or begun it anew */
    struct holding body; /* while it waits for the proof's check or for the reading */
};

struct mcp_host *mcp_host_new(const struct mcp_environment *environment, struct backends *backends)
{
    struct mcp_host *host = memory_new(sizeof *host);
    front_open(&host->front, environment, backends);
    sessions_open(&host->sessions, &host->front);
    return host;
}

void mcp_host_configure(struct mcp_host *host, const struct policy *policy)
{
    leases_configure(host->front.leases, policy);
}

/* Replies, and returns true, if the verb or the media types are not the transport's. */
static bool refuse_malformed(struct http_exchange *exchange)
{
    const struct http_request *request = http_exchange_request(exchange);
    bool accepts_stream = http_accepts(request, "text/event-stream");
    if (!(request->method & (HTTP_POST | HTTP_GET | HTTP_DELETE))) {
        http_add_header(http_exchange_response(exchange), "Allow", "GET, POST, DELETE");
        reply_refusal(exchange, 405, "An MCP endpoint takes POST, GET and DELETE");
    } else if (request->method == HTTP_GET && !accepts_stream) {
        reply_refusal(exchange, 406, "Accept must allow text/event-stream");
    } else if (request->method == HTTP_POST && !accepts_stream &&
               !http_accepts(request, "application/json")) {
        reply_refusal(exchange, 406, "Accept must allow application/json or text/event-stream");
    } else if (request->method == HTTP_POST &&
               !http_has_content_type(request, "application/json")) {
        reply_refusal(exchange, 415, "Content-Type must be application/json, in UTF-8");
    } else {
        return false;
    }
    return true;
}

static void check_headers_again(struct reading *reading)
{
    http_exchange_check_again(CONTAINER_OF(reading, struct admitted, reading)->exchange);
}

static void end_reading(void *reading)
{
    reading_end(reading);
}

static struct admitted *admitted_new(struct mcp_host *host, struct http_exchange *exchange)
{
    const struct http_request *request = http_exchange_request(exchange);
    struct admitted *admitted = arena_new(request->arena, sizeof *admitted);
    admitted->host = host;
    admitted->exchange = exchange;
    admitted->reading.environment = host->front.environment;
    admitted->reading.ready = check_headers_again;
    admitted->reading.peer = &request->peer;
    admitted->reading.shares_epoch = true;
    arena_defer(request->arena, end_reading, &admitted->reading);
    http_exchange_set_state(exchange, admitted);
    if (http_header(request, "Origin"))
        cors_allow(http_exchange_response(exchange));
    return admitted;
}

/* The token is checked first, so that even a malformed request starts a client's login. */
static void admit(void *host, struct http_exchange *exchange, const struct service *service)
{
    const struct http_request *request = http_exchange_request(exchange);
    struct http_response *response = http_exchange_response(exchange);
    if (cors_is_preflight(request)) {
        cors_answer_preflight(request, response, HTTP_POST | HTTP_GET | HTTP_DELETE);
        http_exchange_reply(exchange);
        return;
    }
    struct admitted *admitted = http_exchange_state(exchange);
    if (!admitted)
        admitted = admitted_new(host, exchange);
    struct reading *reading = &admitted->reading;
    admitted->at = uv_now(reading->environment->loop);
    bool passed =
        gate_admit(reading, request, response, service, &admitted->auth, &admitted->proof);
    if (reading_is_waiting(reading))
        http_exchange_postpone(exchange);
    else if (!passed)
        http_exchange_reply(exchange);
    else if (!refuse_malformed(exchange))
        http_exchange_set_user(exchange,
                               principal_subject(request->arena, &admitted->auth.principal));
}

/*
 * A client decides how slowly its body comes, and must not outlast a revocation that way. So the
 * token is checked again unless the body came with the headers, and so before the epoch was read,
 * and the headers passed in this very millisecond.
 */
static enum verdict current_auth(struct admitted *admitted, struct auth_context *auth)
{
    struct reading *reading = &admitted->reading;
    const struct policy *policy = leases_policy(admitted->host->front.leases);
    *auth = admitted->auth;
    if (!admitted->has_seen_body) {
        admitted->has_seen_body = true;
        reading->shares_epoch = false;
        if (auth->policy == policy && http_exchange_came_whole(admitted->exchange) &&
            uv_now(reading->environment->loop) == admitted->at)
            return VERDICT_VALID;
        reading_end(reading);
    }
    return auth_context_check_again(reading, http_exchange_request(admitted->exchange)->arena,
                                    policy, &admitted->auth, auth);
}

static void stop_waiting(void *state)
{
    holding_set(&((struct admitted *)state)->body, 0);
}

/* Meanwhile the body counts against its user, as that of an open call does. False if refused. */
static bool begin_waiting(struct admitted *admitted)
{
    struct http_exchange *exchange = admitted->exchange;
    size_t bytes = http_exchange_request(exchange)->body.length;
    admitted->body.share =
        budget_share(admitted->reading.environment->budget, &admitted->auth.principal);
    const char *problem = share_problem(admitted->body.share, bytes);
    if (problem && bytes > SMALL_MESSAGE_BYTES) {
        struct http_response *response = http_exchange_response(exchange);
        http_send_unavailable(response, problem);
        if (share_room(admitted->body.share, bytes) == ROOM_NONE_FOR_USER)
            response->status = 429;
        reading_end(&admitted->reading);
        http_exchange_reply(exchange);
        return false;
    }
    holding_set(&admitted->body, bytes);
    http_exchange_watch(exchange, stop_waiting);
    return true;
}

static void serve_checked(struct admitted *admitted)
{
    struct http_exchange *exchange = admitted->exchange;
    struct sessions *sessions = &admitted->host->sessions;
    struct reading *reading = &admitted->reading;
    const struct http_request *request = http_exchange_request(exchange);
    struct auth_context auth;
    enum verdict verdict = current_auth(admitted, &auth);
    if (verdict == VERDICT_VALID)
        sessions_read_ahead(sessions, reading, request, &auth);
    if (reading_is_waiting(reading)) {
        begin_waiting(admitted);
        return;
    }
    reading->ready = NULL; /* a row that a full lane refused may yet be fetched, and come late */
    if (verdict != VERDICT_VALID) {
        gate_refuse(request, http_exchange_response(exchange), admitted->auth.service, verdict);
        http_exchange_reply(exchange);
    } else if (request->method == HTTP_POST) {
        post_serve(sessions, reading, exchange, &auth);
    } else if (request->method == HTTP_GET) {
        get_serve(sessions, reading, exchange, &auth);
    } else {
        delete_serve(sessions, reading, exchange, &auth);
    }
}

static void serve_admitted(struct admitted *admitted)
{
    struct http_exchange *exchange = admitted->exchange;
    struct http_response *response = http_exchange_response(exchange);
    if (admitted->host->stopped) {
        http_send_unavailable(response, "the server is stopping");
        http_exchange_reply(exchange);
        return;
    }
    if (admitted->proof &&
        !gate_confirm(admitted->reading.environment, http_exchange_request(exchange), response,
                      &admitted->auth, admitted->proof)) {
        http_exchange_reply(exchange);
        return;
    }
    admitted->proof = NULL;
    serve_checked(admitted);
}

static void wait_ended(void *state)
{
    struct admitted *admitted = state;
    stop_waiting(admitted);
    http_exchange_watch(admitted->exchange, NULL);
    serve_admitted(admitted);
}

static void serve_again(struct reading *reading)
{
    wait_ended(CONTAINER_OF(reading, struct admitted, reading));
}

static void serve(void *host, struct http_exchange *exchange)
{
    (void)host;
    struct admitted *admitted = http_exchange_state(exchange);
    admitted->reading.ready = serve_again;
    if (!admitted->proof || proof_check_is_finished(admitted->proof))
        serve_admitted(admitted);
    else if (begin_waiting(admitted))
        proof_check_notify(admitted->proof, wait_ended, admitted);
}

struct exchange_handler mcp_host_handler(struct mcp_host *host)
{
    return (struct exchange_handler){admit, serve, host};
}

struct route_table mcp_host_routes(struct mcp_host *host)
{
    (void)host;
    return gate_metadata_routes();
}

void mcp_host_refuse_new_calls(struct mcp_host *host)
{
    host->front.stopping = true;
}

bool mcp_host_has_open_calls(const struct mcp_host *host)
{
    return front_has_open_calls(&host->front) || sessions_await_client(&host->sessions);
}

void mcp_host_stop(struct mcp_host *host)
{
    host->stopped = true;
    leases_end_all(host->front.leases);
    sessions_clear(&host->sessions);
}

void mcp_host_free(struct mcp_host *host)
{
    map_free(&host->sessions.by_id);
    map_free(&host->sessions.by_grant);
    front_close(&host->front);
    free(host);
}
