#include "web/server/connection.h"

#include <assert.h>
#include <sys/epoll.h>
#include <sys/socket.h>

const struct http_request *http_exchange_request(struct http_exchange *exchange)
{
    return &exchange->request;
}

struct http_response *http_exchange_response(struct http_exchange *exchange)
{
    return &exchange->response;
}

void http_exchange_postpone(struct http_exchange *exchange)
{
    exchange->postponed = true;
}

bool http_exchange_came_whole(const struct http_exchange *exchange)
{
    return exchange->complete_in_run == exchange->head_in_run;
}

void http_exchange_set_state(struct http_exchange *exchange, void *state)
{
    exchange->state = state;
}

void *http_exchange_state(const struct http_exchange *exchange)
{
    return exchange->state;
}

struct buffer http_exchange_take_body(struct http_exchange *exchange)
{
    return buffer_take(&exchange->body);
}

void http_exchange_watch(struct http_exchange *exchange, void (*gone)(void *state))
{
    exchange->gone = gone;
}

void http_exchange_reply(struct http_exchange *exchange)
{
    assert(server_is_on_loop_thread(exchange->server));
    assert(!exchange->decided && !exchange->stream.ended);
    exchange->decided = true;
    exchange_resume(exchange);
    exchange_release(exchange);
}

void exchange_suspend(struct http_exchange *exchange)
{
    assert(exchange->connection);
    if (!exchange->route)
        server_watch_socket(exchange->server, exchange->socket, EPOLLRDHUP);
    list_append(&exchange->server->suspended, &exchange->suspension);
    MHD_suspend_connection(exchange->connection);
}

void exchange_resume(struct http_exchange *exchange)
{
    if (!exchange->suspension.list)
        return;
    list_remove(&exchange->suspension);
    MHD_resume_connection(exchange->connection);
    server_wake(exchange->server);
}

/* The shutdown also reaches a connection that waits for a peer who will never read. */
void exchange_abandon(struct http_exchange *exchange)
{
    if (exchange->abandoned)
        return;
    exchange->abandoned = true;
    capacity_discharge(exchange);
    shutdown(exchange->socket->descriptor, SHUT_RDWR);
    exchange_resume(exchange);
}

void exchange_release(struct http_exchange *exchange)
{
    exchange->held = false;
    if (exchange->connection)
        return;
    assert(!exchange->suspension.list && !exchange->stream.link.list);
    assert(!exchange->charge.link.list);
    /*
     * Routes carry passwords and tokens. A service's bodies are large and hold no secret of ours,
     * so they are not wiped.
     */
    void (*release)(struct buffer *) = exchange->route ? buffer_wipe : buffer_free;
    release(&exchange->body);
    release(&exchange->response.body);
    policy_release(exchange->request.policy);
    arena_free(&exchange->arena);
}

static void replace_with_failure(struct http_exchange *exchange)
{
    struct http_response *response = &exchange->response;
    log_error(exchange->server->parts.log, "could not compose the response for %s",
              exchange->request.path);
    response->headers = NULL;
    http_send_error(response, 500, "server_error", "the response could not be composed");
}

static bool add_headers(struct MHD_Response *reply, const struct http_header *header)
{
    bool added = MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
    bool has_cache_control = false;
    for (; header; header = header->next) {
        has_cache_control |= http_header_is(header, "Cache-Control");
        added &= MHD_add_response_header(reply, header->name, header->value) == MHD_YES;
    }
    return added &&
           (has_cache_control || MHD_add_response_header(reply, "Cache-Control", "no-store"));
}

/* The body stays ours, since the exchange lasts until libmicrohttpd has done with it. */
enum MHD_Result exchange_queue_response(struct http_exchange *exchange)
{
    struct http_response *response = &exchange->response;
    if (exchange->filter_state &&
        !exchange->server->parts.filter.on_reply(exchange->filter_state, response))
        return MHD_NO;
    if (!exchange->stream.begun &&
        (response->broken || response->body.overflowed || !response->status))
        replace_with_failure(exchange);
    struct MHD_Response *reply =
        memory_check(exchange->stream.begun
                         ? stream_response(exchange)
                         : MHD_create_response_from_buffer(
                               response->body.length, response->body.data, MHD_RESPMEM_PERSISTENT));
    exchange->phase = PHASE_SENDING;
    if (exchange->server->draining)
        http_add_header(response, "Connection", "close");
    if (exchange->socket->authenticated && response->status == 200 &&
        !exchange->socket->answer.list)
        list_append(&exchange->server->answered, &exchange->socket->answer);
    if (!exchange->stream.begun) {
        capacity_wait(exchange->server, exchange->socket);
        capacity_charge(exchange, response->body.length);
    }
    enum MHD_Result result = add_headers(reply, response->headers)
                                 ? MHD_queue_response(exchange->connection, response->status, reply)
                                 : MHD_NO;
    MHD_destroy_response(reply);
    return result;
}
