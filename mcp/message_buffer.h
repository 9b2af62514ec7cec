/*
 * One JSON message, arriving in pieces, in bounded memory. Of a message past the limit only the
 * outline is kept: its outermost members, with every object and array among them emptied. That
 * is enough to find its id, wherever it stands, and so to fail the one call that it belongs to.
 */
#pragma once

#include "core/base/buffer.h"

/* Zeroed apart from `limit`, it is ready. */
struct message_buffer {
    size_t limit;
    bool oversized;
    struct buffer bytes; /* the message, or its outline if `oversized` */

    size_t depth;
    bool in_string;
    bool escaped;
};

void message_buffer_add(struct message_buffer *message, struct slice piece);

/* Releases the memory, and leaves it ready for the next message. */
void message_buffer_reset(struct message_buffer *message);
