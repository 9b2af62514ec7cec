/* One local client on a wire. Its first message that belongs to one era alone decides its era. */
#pragma once

#include "mcp/front/session.h"
#include "mcp/front/stdio/wire.h"

struct conversation {
    struct wire wire;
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
 * `auth` says for whom, is checked again for each message, and outlives the conversation. The
 * caller connects `wire.pipe` and starts the wire; the conversation frees itself when that closes.
 */
struct conversation *conversation_new(struct front *front, const struct auth_context *auth);

/* Answers what is open with an error, gives the client a moment to read that, and closes. */
void conversation_stop(struct conversation *conversation);
