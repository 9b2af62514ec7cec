/* Decides from the headers who answers a request, and runs a route's handler on its lane. */
#include "web/cors.h"
#include "web/method.h"
#include "web/page.h"
#include "web/server/connection.h"
#include "web/server/inspect.h"

#include <string.h>

/* A few commits clear a queue of this length. */
#define SHORT_TOKEN_QUEUE 64

/* Browsers name text/html; other clients accept anything, and would rather have JSON. */
static bool wants_page(const struct http_request *request)
{
    const char *accept = http_header(request, "Accept");
    return accept && strstr(accept, "text/html");
}

void router_refuse(struct http_exchange *exchange, unsigned status, const char *description)
{
    const char *code = status == 404 ? "not_found" : "invalid_request";
    if (wants_page(&exchange->request))
        page_send_error(&exchange->request, &exchange->response, status, code,
                        http_description(&exchange->arena, description));
    else
        http_send_error(&exchange->response, status, code, description);
    exchange->decided = true;
}

static bool path_matches(const char *pattern, const char *path)
{
    bool is_prefix = strlen(pattern) > 1 && slice_ends_with(slice_of(pattern), "/");
    return is_prefix ? slice_starts_with(slice_of(path), pattern) : text_equal(pattern, path);
}

/* Sets the route for the method, or else any for the path. Returns the path's methods. */
static unsigned find_route(struct http_exchange *exchange)
{
    const struct http_server_parts *parts = &exchange->server->parts;
    unsigned methods = 0;
    for (size_t i = 0; i < parts->table_count; i++) {
        const struct route_table *table = &parts->tables[i];
        for (size_t k = 0; k < table->count; k++) {
            const struct route *route = &table->routes[k];
            if (!path_matches(route->path, exchange->request.path))
                continue;
            if (!exchange->route || (route->methods & ~methods & exchange->request.method)) {
                exchange->route = route;
                exchange->route_table = table;
            }
            methods |= route->methods;
        }
    }
    return methods;
}

static void check_route(struct http_exchange *exchange, unsigned methods)
{
    const struct http_request *request = &exchange->request;
    struct http_response *response = &exchange->response;
    enum exposure exposure = exchange->route->exposure;
    const char *problem = NULL;
    exchange->body.limit = (size_t)request->policy->limits.form_bytes;
    if (exposure == EXPOSE_PUBLIC)
        cors_allow(response);

    if (exposure == EXPOSE_PUBLIC && request->method == HTTP_OPTIONS) {
        cors_answer_preflight(request, response, methods);
        exchange->decided = true;
    } else if (!(methods & request->method)) {
        const char *allowed = method_names(request->arena, methods);
        http_add_header(response, "Allow", allowed);
        router_refuse(exchange, 405, arena_format(request->arena, "this path takes %s", allowed));
    } else if (exposure == EXPOSE_PAGE && request->method != HTTP_GET &&
               (problem = inspect_page_origin(request))) {
        router_refuse(exchange, 403, problem);
    }
}

/*
 * A browser-based client probes for metadata, and treats a 404 without CORS headers as a network
 * error.
 */
static void refuse_unknown_path(struct http_exchange *exchange)
{
    const struct http_request *request = &exchange->request;
    bool is_metadata = slice_starts_with(slice_of(request->path), "/.well-known/");
    if (is_metadata && cors_is_preflight(request)) {
        cors_answer_preflight(request, &exchange->response, HTTP_GET);
        exchange->decided = true;
        return;
    }
    if (is_metadata)
        cors_allow(&exchange->response);
    router_refuse(exchange, 404,
                  arena_format(request->arena, "nothing is served at %.200s", request->path));
}

void router_check_service(struct http_exchange *exchange)
{
    const struct exchange_handler *handler = &exchange->server->parts.services;
    exchange->postponed = false;
    handler->check_headers(handler->context, exchange, exchange->service);
    exchange->socket->authenticated = !exchange->decided && !exchange->postponed;
}

static void route_request(struct http_exchange *exchange)
{
    struct http_request *request = &exchange->request;
    const char *problem = NULL;
    const struct service *service = policy_service_at(request->policy, request->path);
    if (!service && request->method == HTTP_HEAD)
        request->method = HTTP_GET;
    unsigned methods = service ? 0 : find_route(exchange);

    if (!(exchange->route && exchange->route->exposure == EXPOSE_PROBE) &&
        (problem = inspect_host(request))) {
        router_refuse(exchange, http_header(request, "Host") ? 421 : 400, problem);
    } else if (service) {
        exchange->service = service;
        exchange->body.limit = (size_t)request->policy->limits.message_bytes;
        router_check_service(exchange);
    } else if (exchange->route) {
        check_route(exchange, methods);
    } else {
        refuse_unknown_path(exchange);
    }
}

void router_check_headers(struct http_exchange *exchange)
{
    struct http_request *request = &exchange->request;
    const struct limits *limits = &request->policy->limits;
    const char *problem = inspect_target(request, exchange->target);
    if (problem) {
        router_refuse(exchange, 400, problem);
    } else if (exchange->server->parts.filter.on_request && !inspect_host(request)) {
        bool is_service = policy_service_at(request->policy, request->path) != NULL;
        exchange->body.limit = (size_t)(is_service ? limits->message_bytes : limits->form_bytes);
        exchange->awaits_filter = true;
    } else {
        route_request(exchange);
    }
}

static void filter_and_route(struct http_exchange *exchange)
{
    const struct http_filter *filter = &exchange->server->parts.filter;
    struct http_request *request = &exchange->request;
    struct slice received = request->body;
    exchange->filter_state = filter->on_request(filter->context, request, &exchange->response);
    if (!slice_equal(request->body, received)) {
        /* A service takes its body from the buffer. The limit is for what peers send. */
        struct buffer body = {0};
        buffer_append(&body, request->body);
        buffer_wipe(&exchange->body);
        exchange->body = body;
    }
    request->body = buffer_slice(&exchange->body);
    exchange->decided = exchange->response.status != 0;
    exchange->awaits_filter = false;
    exchange->socket->authenticated = false;
    if (!exchange->decided)
        route_request(exchange);
}

/*
 * Finding the requester takes a look-up, which would slow the issuing of tokens. So while their
 * queue is short, token requests take turns by network.
 */
static bool needs_requester(const struct http_exchange *exchange, enum lane lane)
{
    struct workers *workers = exchange->server->parts.workers;
    return !exchange->identified &&
           (lane != LANE_TOKEN || workers_waiting(workers, lane) >= SHORT_TOKEN_QUEUE);
}

static void identify(struct job *job)
{
    struct http_exchange *exchange = CONTAINER_OF(job, struct http_exchange, job);
    const struct requester_lookup *requesters = &exchange->server->parts.requesters;
    exchange->request.requester = requesters->identify(requesters->context, &exchange->request);
    exchange->identified = true;
}

static struct sender sender_of(const struct http_exchange *exchange)
{
    const struct http_request *request = &exchange->request;
    if (request->requester)
        return (struct sender){.name = request->requester};
    return (struct sender){address_network(request->arena, &request->peer), .is_anonymous = true};
}

static void run_handler(struct job *job)
{
    struct http_exchange *exchange = CONTAINER_OF(job, struct http_exchange, job);
    const struct route_table *table = exchange->route_table;
    http_handler *handler = exchange->route->handler;
    if (table->around)
        table->around(handler, table->context, &exchange->request, &exchange->response);
    else
        handler(table->context, &exchange->request, &exchange->response);
}

static void run_on_lane(struct http_exchange *exchange, enum lane lane);

static void reply_busy(struct http_exchange *exchange)
{
    http_send_unavailable(&exchange->response, "the server is busy; try again shortly");
    http_exchange_reply(exchange);
}

struct waker http_defer(struct http_response *response, void (*continuation)(void *context),
                        void *context)
{
    response->continuation = continuation;
    response->continuation_context = context;
    return workers_defer(&CONTAINER_OF(response, struct http_exchange, response)->job);
}

static void run_continuation(struct job *job)
{
    const struct http_response *response = &CONTAINER_OF(job, struct http_exchange, job)->response;
    response->continuation(response->continuation_context);
}

static void continue_deferred(struct http_exchange *exchange)
{
    struct http_response *response = &exchange->response;
    exchange->request.lane = LANE_LOOP;
    run_continuation(&exchange->job);
    if (!response->moved) {
        http_exchange_reply(exchange);
        return;
    }
    exchange->request.lane = response->lane;
    exchange->job.work = run_continuation;
    if (!workers_submit(exchange->server->parts.workers, response->lane, &exchange->job))
        reply_busy(exchange);
}

static void handler_returned(struct job *job)
{
    struct http_exchange *exchange = CONTAINER_OF(job, struct http_exchange, job);
    if (job->displaced)
        reply_busy(exchange);
    else if (exchange->response.continuation && job->work == run_handler)
        continue_deferred(exchange);
    else if (exchange->response.moved)
        run_on_lane(exchange, exchange->response.lane);
    else
        http_exchange_reply(exchange);
}

static void identified(struct job *job)
{
    struct http_exchange *exchange = CONTAINER_OF(job, struct http_exchange, job);
    exchange->identified = true;
    run_on_lane(exchange, exchange->request.lane);
}

/* If the lane has no room for it, the request goes on as an anonymous one. */
static void identify_on_worker(struct http_exchange *exchange)
{
    exchange->job =
        (struct job){.work = identify, .done = identified, .sender = sender_of(exchange)};
    if (!workers_submit(exchange->server->parts.workers, LANE_GATE, &exchange->job))
        identified(&exchange->job);
}

static void run_on_lane(struct http_exchange *exchange, enum lane lane)
{
    /* A handler that moves starts afresh. */
    buffer_wipe(&exchange->response.body);
    exchange->response = (struct http_response){.arena = &exchange->arena};
    if (exchange->route->exposure == EXPOSE_PUBLIC)
        cors_allow(&exchange->response);

    exchange->request.lane = lane;
    exchange->job = (struct job){.work = run_handler, .done = handler_returned};
    if (lane == LANE_LOOP) {
        run_handler(&exchange->job);
        handler_returned(&exchange->job);
        return;
    }
    /* In an outage a handler may take many seconds to fail, so no queue is allowed to grow. */
    const struct http_server_parts *parts = &exchange->server->parts;
    bool is_outage = parts->outage.is_on && parts->outage.is_on(parts->outage.context);
    if (is_outage && workers_waiting(parts->workers, lane) > 0) {
        http_send_unavailable(&exchange->response, "the database does not answer");
        http_exchange_reply(exchange);
        return;
    }
    if (!is_outage && needs_requester(exchange, lane)) {
        if (parts->requesters.waits_on_network) {
            identify_on_worker(exchange);
            return;
        }
        identify(&exchange->job);
    }
    exchange->job.sender = sender_of(exchange);
    if (!workers_submit(parts->workers, lane, &exchange->job))
        reply_busy(exchange);
}

static void serve(struct http_exchange *exchange)
{
    const struct exchange_handler *services = &exchange->server->parts.services;
    if (exchange->route)
        run_on_lane(exchange, exchange->route->lane);
    else
        services->serve(services->context, exchange);
}

void router_dispatch(struct http_exchange *exchange)
{
    const struct http_filter *filter = &exchange->server->parts.filter;
    if (exchange->awaits_filter && !exchange->decided)
        filter_and_route(exchange);
    if (exchange->decided || exchange->postponed)
        return;
    exchange->held = true;
    if (!exchange->filter_state || !filter->on_accepted ||
        !filter->on_accepted(exchange->filter_state, exchange))
        serve(exchange);
}

void http_filter_resume(struct http_exchange *exchange)
{
    if (exchange->abandoned)
        exchange_release(exchange);
    else
        serve(exchange);
}
