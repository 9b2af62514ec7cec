/* The framing of the stdio transport: one message on each line. */
#pragma once

#include "mcp/message_buffer.h"

/* Zeroed apart from `partial.limit`, the longest line, it is ready. */
struct lines {
    struct message_buffer partial;
    bool delivered; /* `partial` is the line that was last returned */
};

struct line {
    struct slice text; /* without the line feed; valid until the next call */
    bool oversized;    /* `text` is only the outline: see mcp/message_buffer.h */
};

/* Takes the next whole line off `rest`. False once all that was left has been kept for later. */
bool lines_next(struct lines *lines, struct slice *rest, struct line *line);
void lines_free(struct lines *lines);

/* Makes one line of the JSON that `out` holds from `start` on. */
void lines_finish(struct buffer *out, size_t start);
