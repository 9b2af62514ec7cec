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
    struct proof_check *proof; /* NULL for a bearer token */

    /* While the body waits for that check. */
    struct mcp_host *host;
    struct http_exchange *exchange;
    struct holding body;
};

struct mcp_host *mcp_host_new(const struct mcp_environment *environment, struct backends *backends)
{
    struct mcp_host *host = memory_new(sizeof *host);
    front_open(&host->front, environment, backends);
    host->sessions.front = &host->front;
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

/* The token is checked first, so that even a malformed request starts a client's login. */
static void admit(void *context, struct http_exchange *exchange, const struct service *service)
{
    const struct mcp_environment *environment = ((struct mcp_host *)context)->front.environment;
    const struct http_request *request = http_exchange_request(exchange);
    struct http_response *response = http_exchange_response(exchange);
    if (cors_is_preflight(request)) {
        cors_answer_preflight(request, response, HTTP_POST | HTTP_GET | HTTP_DELETE);
        http_exchange_reply(exchange);
        return;
    }
    if (http_header(request, "Origin"))
        cors_allow(response);

    struct admitted *admitted = arena_new(request->arena, sizeof *admitted);
    admitted->at = uv_now(environment->loop);
    if (!gate_admit(environment, request, response, service, &admitted->auth, &admitted->proof)) {
        http_exchange_reply(exchange);
    } else if (!refuse_malformed(exchange)) {
        http_exchange_set_user(exchange,
                               principal_subject(request->arena, &admitted->auth.principal));
        http_exchange_set_state(exchange, admitted);
    }
}

/*
 * A client decides how slowly its body comes, and must not outlast a revocation that way. So the
 * token is checked again unless the body came with the headers.
 */
static enum verdict current_auth(struct mcp_host *host, struct http_exchange *exchange,
                                 struct auth_context *auth)
{
    const struct mcp_environment *environment = host->front.environment;
    const struct policy *policy = leases_policy(host->front.leases);
    const struct admitted *admitted = http_exchange_state(exchange);
    *auth = admitted->auth;
    if (auth->policy == policy && uv_now(environment->loop) == admitted->at)
        return VERDICT_VALID;
    return auth_context_check_again(environment, http_exchange_request(exchange)->arena, policy,
                                    &admitted->auth, auth);
}

static void serve_admitted(struct mcp_host *host, struct http_exchange *exchange)
{
    const struct admitted *admitted = http_exchange_state(exchange);
    const struct http_request *request = http_exchange_request(exchange);
    struct http_response *response = http_exchange_response(exchange);
    if (host->stopped) {
        http_send_unavailable(response, "the server is stopping");
        http_exchange_reply(exchange);
        return;
    }
    if (admitted->proof && !gate_confirm(host->front.environment, request, response,
                                         &admitted->auth, admitted->proof)) {
        http_exchange_reply(exchange);
        return;
    }
    struct auth_context auth;
    enum verdict verdict = current_auth(host, exchange, &auth);
    if (verdict != VERDICT_VALID) {
        gate_refuse(request, response, admitted->auth.service, verdict);
        http_exchange_reply(exchange);
    } else if (request->method == HTTP_POST) {
        post_serve(&host->sessions, exchange, &auth);
    } else if (request->method == HTTP_GET) {
        get_serve(&host->sessions, exchange, &auth);
    } else {
        delete_serve(&host->sessions, exchange, &auth);
    }
}

static void stop_waiting(void *state)
{
    holding_set(&((struct admitted *)state)->body, 0);
}

static void proof_checked(void *state)
{
    struct admitted *admitted = state;
    stop_waiting(admitted);
    http_exchange_watch(admitted->exchange, NULL);
    serve_admitted(admitted->host, admitted->exchange);
}

/* Meanwhile the body counts against its user, as that of an open call does. */
static void wait_for_proof(struct mcp_host *host, struct http_exchange *exchange)
{
    struct admitted *admitted = http_exchange_state(exchange);
    size_t bytes = http_exchange_request(exchange)->body.length;
    admitted->body.share = budget_share(host->front.environment->budget, &admitted->auth.principal);
    const char *problem = share_problem(admitted->body.share, bytes);
    if (problem && bytes > SMALL_MESSAGE_BYTES) {
        struct http_response *response = http_exchange_response(exchange);
        http_send_unavailable(response, problem);
        if (share_room(admitted->body.share, bytes) == ROOM_NONE_FOR_USER)
            response->status = 429;
        http_exchange_reply(exchange);
        return;
    }
    holding_set(&admitted->body, bytes);
    admitted->host = host;
    admitted->exchange = exchange;
    http_exchange_watch(exchange, stop_waiting);
    proof_check_notify(admitted->proof, proof_checked, admitted);
}

static void serve(void *host, struct http_exchange *exchange)
{
    const struct admitted *admitted = http_exchange_state(exchange);
    if (admitted->proof && !proof_check_is_finished(admitted->proof))
        wait_for_proof(host, exchange);
    else
        serve_admitted(host, exchange);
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
