/*
 * Takes a request in from libmicrohttpd, which calls once with the target, once with the headers,
 * once for each piece of the body, and then until a response is queued.
 *
 * The headers decide whether a request is refused, but the refusal is sent only after the body has
 * been read and discarded. A client that is still writing would otherwise see a broken pipe.
 */
#include "web/method.h"
#include "web/server/connection.h"
#include "web/server/inspect.h"

#include <string.h>
#include <strings.h>

#define MEMORY_MARGIN_BYTES 16384

/*
 * To suspend a connection and resume it takes three system calls. The gate and a quick backend each
 * need one turn of the loop, so a service's request is suspended only after that many.
 */
#define RUNS_BEFORE_SUSPENSION 2

/* Before 1.0, libmicrohttpd parses a request in place, and leaves much unchecked. */
static bool library_is_lax(void)
{
    return MHD_get_version()[0] == '0';
}

/*
 * At its default level, libmicrohttpd 1.x joins folded lines and leaves no trace for has_gap() to
 * find. Level 1 refuses them, and also a bare LF. Version 0.9 gets level 0, because at level 1 it
 * closes the connection without an answer when the target holds a space.
 */
int receive_strictness(void)
{
    return library_is_lax() ? 0 : 1;
}

/*
 * libmicrohttpd keeps a second copy of Cookie, and answers by itself when its memory runs out. The
 * margin holds its list of headers and cookies, and lets most requests that are over the limit get
 * as far as refuse_large_head().
 */
size_t receive_memory(size_t header_bytes)
{
    return 2 * header_bytes + MEMORY_MARGIN_BYTES;
}

/*
 * libmicrohttpd lists the query's fields in the connection's memory. If they do not fit, 0.9 never
 * answers and 1.x answers 431. postern parses its own copy, so the library gets an empty query.
 */
static void hide_query(const char *target)
{
    char *mark = target ? strchr(target, '?') : NULL;
    if (mark)
        mark[1] = '\0';
}

void *receive_target(void *server, const char *target, struct MHD_Connection *connection)
{
    struct arena arena = {0};
    struct http_exchange *exchange = arena_new(&arena, sizeof *exchange);
    exchange->arena = arena;
    exchange->server = server;
    exchange->connection = connection;
    exchange->arrived_at = uv_hrtime();
    exchange->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    exchange->socket->exchange = exchange;
    exchange->socket->used = true;
    exchange->socket->authenticated = false;
    list_remove(&exchange->socket->answer);
    capacity_wait(server, exchange->socket);
    exchange->target = arena_string(&exchange->arena, target ? target : "");
    exchange->target_end = target ? target + strlen(target) : NULL;
    exchange->response.arena = &exchange->arena;
    hide_query(target);
    return exchange;
}

struct header_reader {
    struct arena *arena;
    struct http_header **end;
    const char *line_end; /* of the last line read, in libmicrohttpd's buffer */
    bool has_gap;
};

/*
 * A lax libmicrohttpd silently cuts a string at NUL, or joins folded lines.
 * Either leaves bytes unaccounted for between one string and the next.
 */
static bool has_gap(const char *end, const char *next, size_t separator_bytes)
{
    return library_is_lax() && (uintptr_t)next - (uintptr_t)end > separator_bytes;
}

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    struct header_reader *reader = context;
    struct slice raw = slice_of(value ? value : "");
    reader->has_gap |= has_gap(reader->line_end, name, strlen("\r\n"));
    reader->line_end = raw.data + raw.length;
    /* Version 0.9 takes "chunked " for an unknown coding, and reads until the peer closes. */
    reader->has_gap |=
        strcasecmp(name, "Transfer-Encoding") == 0 && slice_trim(raw).length != raw.length;
    struct http_header *header = arena_new(reader->arena, sizeof *header);
    header->name = arena_string(reader->arena, name);
    header->value = arena_text(reader->arena, slice_trim(raw));
    *reader->end = header;
    reader->end = &header->next;
    return MHD_YES;
}

static size_t head_bytes(const struct http_exchange *exchange)
{
    return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
        ->header_size;
}

static const char *read_head(struct http_exchange *exchange, const char *method,
                             const char *version)
{
    struct http_header *headers = NULL;
    struct header_reader reader = {&exchange->arena, &headers, version + strlen(version), false};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, read_header, &reader);

    const struct policy *policy = policy_retain(exchange->server->policy);
    exchange->request = (struct http_request){
        .arena = &exchange->arena,
        .policy = policy,
        .method = method_named(method),
        .path = "/",
        .query = "",
        .headers = headers,
        .body = SLICE(""),
        .base_url = policy->issuer,
        .lane = LANE_LOOP,
    };
    struct address connected = {0};
    address_from_socket(
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr,
        &connected);
    exchange->request.peer = inspect_peer(&exchange->request, connected);

    const char *target_start = exchange->target_end - strlen(exchange->target);
    if (reader.has_gap || has_gap(method + strlen(method), target_start, strlen(" ")) ||
        has_gap(exchange->target_end, version, strlen(" ")) ||
        has_gap(reader.line_end, method + head_bytes(exchange), strlen("\r\n\r\n")))
        return "the request holds NUL, a folded header or a stray space";
    /* RFC 9112 §6.1: a proxy that speaks HTTP/1.0 would see this body end elsewhere. */
    if (text_equal(version, MHD_HTTP_VERSION_1_0) &&
        http_header(&exchange->request, "Transfer-Encoding"))
        return "HTTP/1.0 has no Transfer-Encoding";
    return NULL;
}

static size_t discard_limit(const struct http_exchange *exchange)
{
    const struct limits *limits = &exchange->request.policy->limits;
    return (size_t)(limits->message_bytes > limits->form_bytes ? limits->message_bytes
                                                               : limits->form_bytes);
}

static void refuse_large_body(struct http_exchange *exchange)
{
    const struct http_request *request = &exchange->request;
    bool is_service = policy_service_at(request->policy, request->path) != NULL;
    const char *description =
        arena_format(&exchange->arena, "the request body is over %zu bytes (limits.%s)",
                     exchange->body.limit, is_service ? "messageBytes" : "formBytes");
    buffer_wipe(&exchange->body);
    router_refuse(exchange, 413, description);
}

static void refuse_large_head(struct http_exchange *exchange)
{
    const char *cure = http_header(&exchange->request, "Cookie")
                           ? ". Delete this site's cookies in your browser, and try again. Other "
                             "sites of the same domain or host may have set them"
                           : "";
    router_refuse(exchange, 431,
                  arena_format(&exchange->arena,
                               "the request's headers are over %zu bytes (limits.headerBytes)%s",
                               exchange->server->header_bytes, cure));
}

static void refuse_for_now(struct http_exchange *exchange, const char *description)
{
    buffer_wipe(&exchange->body);
    http_send_unavailable(&exchange->response, description);
    exchange->decided = true;
}

void receive_refuse_upload(struct http_exchange *exchange)
{
    capacity_discharge(exchange);
    refuse_for_now(exchange, "too many large messages are in transit; try again shortly");
}

static enum MHD_Result answer(struct http_exchange *exchange)
{
    const struct http_observer *observer = &exchange->server->parts.observer;
    enum MHD_Result result = exchange_queue_response(exchange);
    if (observer->answered)
        observer->answered(observer->context,
                           &(struct http_answer){&exchange->request, &exchange->response,
                                                 exchange->route,
                                                 uv_hrtime() - exchange->arrived_at});
    return result;
}

/* Whether the body may be read before anything is decided. */
static bool has_small_body(const struct http_exchange *exchange)
{
    size_t length = exchange->declared_length;
    return length <= SMALL_BYTES && length <= exchange->body.limit &&
           !http_header(&exchange->request, "Transfer-Encoding") &&
           !http_header(&exchange->request, "Expect");
}

/* The request waits for us and not for its peer, so it gives way to no other. */
static void hold_body_back(struct http_exchange *exchange)
{
    exchange->phase = PHASE_HEADERS_AGAIN;
    list_remove(&exchange->socket->wait);
    exchange_suspend(exchange);
}

static enum MHD_Result headers_checked(struct http_exchange *exchange)
{
    if (exchange->postponed) {
        if (!has_small_body(exchange))
            hold_body_back(exchange);
        return MHD_YES;
    }
    size_t length = exchange->declared_length;
    exchange->socket->authenticated = !exchange->decided && !exchange->route;
    capacity_wait(exchange->server, exchange->socket);
    if (!exchange->decided && length > exchange->body.limit)
        refuse_large_body(exchange);
    bool body_is_withheld = http_header(&exchange->request, "Expect") != NULL;
    if (exchange->decided && (body_is_withheld || length > discard_limit(exchange)))
        return answer(exchange);
    return MHD_YES;
}

/* libmicrohttpd repeats the call with the headers for a connection that was suspended in it. */
static enum MHD_Result receive_headers_again(struct http_exchange *exchange)
{
    exchange->phase = PHASE_BODY;
    router_check_service(exchange);
    return headers_checked(exchange);
}

void http_exchange_check_again(struct http_exchange *exchange)
{
    exchange_resume(exchange);
    if (exchange->phase == PHASE_HEADERS_AGAIN || exchange->abandoned)
        return;
    router_check_service(exchange);
    if (exchange->phase == PHASE_BODY)
        headers_checked(exchange); /* which sends nothing, since the body is small */
    else
        router_dispatch(exchange);
}

static enum MHD_Result receive_headers(struct http_exchange *exchange, const char *method,
                                       const char *version)
{
    struct http_request *request = &exchange->request;
    int64_t length = 0;
    exchange->phase = PHASE_BODY;
    exchange->head_in_run = exchange->server->runs;
    const char *problem = read_head(exchange, method, version);
    if (problem || (problem = inspect_headers(request)) ||
        (problem = inspect_framing(request, &length))) {
        /* Where this request ends is in doubt, so nothing more is read from its connection. */
        router_refuse(exchange, 400, problem);
        http_add_header(&exchange->response, "Connection", "close");
        return answer(exchange);
    }

    if (capacity_is_exceeded(exchange->server)) {
        refuse_for_now(exchange, "the server has too many connections; try again shortly");
        http_add_header(&exchange->response, "Connection", "close");
        return answer(exchange);
    }

    if (head_bytes(exchange) > exchange->server->header_bytes)
        refuse_large_head(exchange);
    else
        router_check_headers(exchange);
    exchange->declared_length = (size_t)length;
    return headers_checked(exchange);
}

static enum MHD_Result receive_body(struct http_exchange *exchange, struct slice piece)
{
    if (!exchange->decided)
        buffer_append(&exchange->body, piece);
    if (exchange->body.overflowed)
        refuse_large_body(exchange);
    /* Only an authenticated body can be large. The connection limit bounds the others. */
    if (exchange->socket->authenticated && !capacity_charge(exchange, exchange->body.length))
        receive_refuse_upload(exchange);
    if (exchange->decided) {
        capacity_discharge(exchange);
        exchange->discarded += piece.length;
    }
    return exchange->discarded <= discard_limit(exchange) ? MHD_YES : MHD_NO;
}

enum MHD_Result receive_request(void *server, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **context)
{
    (void)connection;
    (void)url;
    struct http_exchange *exchange = *context;
    if (!exchange || exchange->abandoned || ((struct http_server *)server)->stopping)
        return MHD_NO;
    if (exchange->socket->tls.is_validation)
        return MHD_NO;
    if (exchange->phase == PHASE_HEADERS)
        return receive_headers(exchange, method, version);
    if (exchange->phase == PHASE_HEADERS_AGAIN)
        return receive_headers_again(exchange);
    if (*upload_size) {
        struct slice piece = {upload, *upload_size};
        *upload_size = 0;
        return receive_body(exchange, piece);
    }
    if (exchange->phase == PHASE_BODY) {
        exchange->phase = PHASE_ANSWERING;
        exchange->request.body = buffer_slice(&exchange->body);
        capacity_discharge(exchange);
        list_remove(&exchange->socket->wait);
        exchange->complete_in_run = exchange->server->runs;
        router_dispatch(exchange);
    }
    if (exchange->decided || exchange->stream.begun)
        return answer(exchange);
    if (exchange->service &&
        exchange->server->runs - exchange->complete_in_run < RUNS_BEFORE_SUSPENSION)
        server_wake(server);
    else
        exchange_suspend(exchange);
    return MHD_YES;
}

void receive_completion(void *server, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode reason)
{
    (void)connection;
    (void)reason;
    struct http_exchange *exchange = *context;
    *context = NULL;
    if (!exchange)
        return;
    capacity_discharge(exchange);
    capacity_wait(server, exchange->socket);
    exchange->socket->exchange = NULL;
    exchange->connection = NULL;
    exchange->abandoned = true;
    list_remove(&exchange->stream.link);
    if (exchange->held && !exchange->gone)
        return;
    if (exchange->held)
        exchange->gone(exchange->state);
    exchange_release(exchange);
}
