/* A connected Unix socket that carries one message a line, in bounded memory both ways. */
#pragma once

#include "core/policy/limits.h"
#include "mcp/lines.h"

#include <uv.h>

struct line_socket {
    uv_pipe_t pipe; /* the owner opens or accepts it */
    const struct limits *limits;

    /* May be NULL. Input for which it returns false is kept until line_socket_continue(). */
    bool (*is_ready)(struct line_socket *socket);
    /* For each line that is not blank. */
    void (*line)(struct line_socket *socket, const struct line *line);
    /* The peer will send no more, though it may still read. */
    void (*input_ended)(struct line_socket *socket);
    /* The last call: after line_socket_end() or line_socket_close(), or when the peer is gone or
     * far behind. */
    void (*closed)(struct line_socket *socket);

    struct lines lines;
    struct buffer kept; /* input for which the owner was not ready */
    bool paused;
    bool at_end;
    bool ending;
    uv_shutdown_t shutdown;
};

/* Offers the input that was kept again. */
void line_socket_continue(struct line_socket *socket);

/* None of these calls back before it returns. */
void line_socket_start(struct line_socket *socket);

/* Takes the contents of `message`, which is JSON and may span lines. */
void line_socket_send(struct line_socket *socket, struct buffer *message);

/* Closes once all that was sent is out. */
void line_socket_end(struct line_socket *socket);
void line_socket_close(struct line_socket *socket);
