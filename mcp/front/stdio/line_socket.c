#include "mcp/front/stdio/line_socket.h"

#include "core/base/memory.h"

#include <stdlib.h>

#define READ_BYTES 65536

struct pending_write {
    uv_write_t request;
    struct buffer bytes;
};

static uv_stream_t *stream_of(struct line_socket *socket)
{
    return (uv_stream_t *)&socket->pipe;
}

static struct line_socket *socket_of(void *handle)
{
    return CONTAINER_OF(handle, struct line_socket, pipe);
}

static bool is_open(struct line_socket *socket)
{
    return !socket->ending && !uv_is_closing((uv_handle_t *)&socket->pipe);
}

static void closed(uv_handle_t *handle)
{
    struct line_socket *socket = socket_of(handle);
    lines_free(&socket->lines);
    buffer_free(&socket->kept);
    socket->closed(socket);
}

void line_socket_close(struct line_socket *socket)
{
    if (!uv_is_closing((uv_handle_t *)&socket->pipe))
        uv_close((uv_handle_t *)&socket->pipe, closed);
}

static void flushed(uv_shutdown_t *request, int status)
{
    (void)status;
    line_socket_close(socket_of(request->handle));
}

void line_socket_end(struct line_socket *socket)
{
    if (!is_open(socket))
        return;
    socket->ending = true;
    uv_read_stop(stream_of(socket));
    if (uv_shutdown(&socket->shutdown, stream_of(socket), flushed) != 0)
        line_socket_close(socket);
}

static void split(struct line_socket *socket, struct slice rest)
{
    for (struct line line; is_open(socket) && lines_next(&socket->lines, &rest, &line);)
        if (line.oversized || slice_trim(line.text).length > 0)
            socket->line(socket, &line);
}

static void allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *block)
{
    (void)handle;
    (void)suggested;
    *block = uv_buf_init(memory_resize(NULL, READ_BYTES), READ_BYTES);
}

static void take_input(struct line_socket *socket, struct slice input)
{
    if (socket->is_ready && !socket->is_ready(socket)) {
        buffer_append(&socket->kept, input);
        uv_read_stop(stream_of(socket));
        return;
    }
    split(socket, input);
    if (socket->at_end)
        socket->input_ended(socket);
}

static void received(uv_stream_t *stream, ssize_t length, const uv_buf_t *block)
{
    struct line_socket *socket = socket_of(stream);
    if (length > 0)
        take_input(socket, (struct slice){block->base, (size_t)length});
    free(block->base);

    if (length == UV_EOF) {
        socket->at_end = true;
        take_input(socket, SLICE("\n"));
    } else if (length < 0) {
        line_socket_close(socket);
    }
}

void line_socket_continue(struct line_socket *socket)
{
    struct buffer input = buffer_take(&socket->kept);
    if (is_open(socket))
        take_input(socket, buffer_slice(&input));
    buffer_free(&input);
    if (is_open(socket) && !socket->paused && !socket->at_end)
        line_socket_start(socket);
}

void line_socket_start(struct line_socket *socket)
{
    socket->lines.partial.limit = (size_t)socket->limits->message_bytes;
    socket->paused = false;
    if (socket->kept.length == 0 && uv_read_start(stream_of(socket), allocate, received) != 0)
        line_socket_close(socket);
}

static bool is_behind(struct line_socket *socket, int64_t bytes)
{
    return uv_stream_get_write_queue_size(stream_of(socket)) > (size_t)bytes;
}

static void sent(uv_write_t *request, int status)
{
    struct pending_write *pending = CONTAINER_OF(request, struct pending_write, request);
    struct line_socket *socket = socket_of(request->handle);
    buffer_free(&pending->bytes);
    free(pending);
    if (status != 0)
        line_socket_close(socket);
    else if (socket->paused && !socket->at_end && is_open(socket) &&
             !is_behind(socket, socket->limits->stream_bytes))
        line_socket_start(socket);
}

/*
 * When a peer reads slowly, we stop reading its requests. If it falls behind by one more message's
 * worth of bytes, the socket is closed.
 */
void line_socket_send(struct line_socket *socket, struct buffer *message)
{
    if (is_behind(socket, socket->limits->stream_bytes + socket->limits->message_bytes))
        line_socket_close(socket);
    if (!is_open(socket))
        return;
    struct pending_write *pending = memory_new(sizeof *pending);
    pending->bytes = buffer_take(message);
    lines_finish(&pending->bytes, 0);
    uv_buf_t block = {.base = pending->bytes.data, .len = pending->bytes.length};
    if (uv_write(&pending->request, stream_of(socket), &block, 1, sent) != 0) {
        buffer_free(&pending->bytes);
        free(pending);
        line_socket_close(socket);
    } else if (is_behind(socket, socket->limits->stream_bytes)) {
        socket->paused = true;
        uv_read_stop(stream_of(socket));
    }
}
