/*
 * One local client's connection. The first message that is valid in only one era decides its era.
 */
#pragma once

#include "mcp/front/session.h"
#include "mcp/front/stdio/line_socket.h"

struct stdio_connection {
    struct line_socket socket;
    struct reading reading; /* for the lines that came in one piece */
    bool awaits_reading;
    struct link link;
    struct session session;
    const struct auth_context *auth;
    bool has_era;
    enum era era;
    bool initialized;
    bool input_ended;
    struct deadline deadline;
};

/*
 * `auth` identifies the user, is checked again for each message, and outlives the connection. The
 * caller connects `socket.pipe` and calls line_socket_start(). The connection frees itself when the
 * socket closes.
 */
struct stdio_connection *stdio_connection_new(struct front *front, const struct auth_context *auth);

/* Answers each open request with an error, gives the client a moment to read that, and closes. */
void stdio_connection_stop(struct stdio_connection *connection);
