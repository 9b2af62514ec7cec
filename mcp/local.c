#include "mcp/local.h"

#include "mcp/front/stdio/connection.h"

#include <assert.h>
#include <stdlib.h>

struct mcp_local {
    struct front front;
    struct arena arena;
    struct auth_context auth;
    struct list connections;
    uv_pipe_t listener;
    bool listening; /* until its handle has closed */
};

struct mcp_local *mcp_local_new(const struct mcp_environment *environment,
                                struct backends *backends, const struct policy *policy,
                                const struct service *service, const char *user_id,
                                struct error *error)
{
    struct arena arena = {0};
    struct auth_context auth = {.policy = policy, .service = service, .principal.user_id = user_id};
    struct mcp_environment before_loop = *environment; /* which may wait for the store */
    before_loop.row_cache = NULL;
    struct reading reading = {.environment = &before_loop};
    enum verdict verdict = auth_context_check(&reading, &arena, &auth);
    if (verdict != VERDICT_VALID) {
        error_set(error, "%s", verdict_reason(verdict));
        arena_free(&arena);
        return NULL;
    }
    struct mcp_local *local = memory_new(sizeof *local);
    local->arena = arena;
    local->auth = auth_context_keep(&local->arena, &auth);
    front_open(&local->front, environment, backends);
    leases_configure(local->front.leases, policy);
    return local;
}

static struct line_socket *add_connection(struct mcp_local *local)
{
    struct stdio_connection *connection = stdio_connection_new(&local->front, &local->auth);
    list_append(&local->connections, &connection->link);
    return &connection->socket;
}

void mcp_local_serve(struct mcp_local *local, int descriptor)
{
    struct line_socket *socket = add_connection(local);
    if (uv_pipe_open(&socket->pipe, descriptor) == 0)
        line_socket_start(socket);
    else
        line_socket_close(socket);
}

static void connected(uv_stream_t *listener, int status)
{
    struct mcp_local *local = CONTAINER_OF(listener, struct mcp_local, listener);
    if (status != 0)
        return;
    struct line_socket *socket = add_connection(local);
    if (uv_accept(listener, (uv_stream_t *)&socket->pipe) == 0 &&
        (int64_t)local->connections.count <= local->auth.policy->limits.connections)
        line_socket_start(socket);
    else
        line_socket_close(socket);
}

static void listener_closed(uv_handle_t *listener)
{
    CONTAINER_OF(listener, struct mcp_local, listener)->listening = false;
}

void mcp_local_listen(struct mcp_local *local, int socket)
{
    const struct mcp_environment *environment = local->front.environment;
    local->listening = true;
    uv_pipe_init(environment->loop, &local->listener, 0);
    int status = uv_pipe_open(&local->listener, socket);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&local->listener, SOMAXCONN, connected);
    if (status != 0) {
        log_error(environment->log, "cannot listen on the socket: %s", uv_strerror(status));
        mcp_local_stop(local);
    }
}

void mcp_local_refuse_new_calls(struct mcp_local *local)
{
    local->front.stopping = true;
}

bool mcp_local_has_open_calls(const struct mcp_local *local)
{
    LIST_EACH (link, &local->connections) {
        const uv_pipe_t *pipe = &CONTAINER_OF(link, struct stdio_connection, link)->socket.pipe;
        if (uv_stream_get_write_queue_size((const uv_stream_t *)pipe) > 0)
            return true;
    }
    return front_has_open_calls(&local->front);
}

void mcp_local_stop(struct mcp_local *local)
{
    if (local->listening && !uv_is_closing((uv_handle_t *)&local->listener))
        uv_close((uv_handle_t *)&local->listener, listener_closed);
    LIST_EACH (link, &local->connections)
        stdio_connection_stop(CONTAINER_OF(link, struct stdio_connection, link));
}

bool mcp_local_is_serving(const struct mcp_local *local)
{
    return local->listening || local->connections.first;
}

void mcp_local_free(struct mcp_local *local)
{
    assert(!local->connections.first); /* each borrows local->auth */
    front_close(&local->front);
    arena_free(&local->arena);
    free(local);
}
