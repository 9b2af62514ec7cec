/*
 * The requestState that a client sees. It is always ours, and opens only for the same user, client
 * and service, with the same method, name and arguments, until its deadline. A backend's own state
 * travels inside it, so the backend need not guard against one caller presenting another's.
 */
#pragma once

#include "mcp/backend/relay/relay.h"

enum state_kind {
    STATE_OF_BACKEND,       /* `inner` is the backend's requestState, or absent */
    STATE_PARKED,           /* `inner` names a parked relay */
    STATE_URL_ELICITATIONS, /* the backend failed with -32042, and is called afresh */
};

struct request_state {
    enum state_kind kind;
    unsigned rounds;
    struct slice inner; /* a span */
};

/* Opens a result of input_required with this state. The caller adds to it and closes it. */
void request_state_begin_result(struct buffer *out, const struct relay *relay,
                                const struct request_state *state);

/* Reads the state that the relay's call came with. */
bool request_state_open(struct arena *arena, const struct relay *relay,
                        struct request_state *state);
