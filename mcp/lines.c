#include "mcp/lines.h"

#include <string.h>

bool lines_next(struct lines *lines, struct slice *rest, struct line *line)
{
    struct message_buffer *partial = &lines->partial;
    if (lines->delivered)
        lines_free(lines);

    struct slice piece;
    if (!slice_next(rest, '\n', &piece))
        return false;
    bool whole = rest->data != NULL;
    bool begun = partial->bytes.length > 0 || partial->oversized;
    if (whole && !begun && piece.length <= partial->limit) {
        *line = (struct line){.text = piece};
        return true;
    }
    message_buffer_add(partial, piece);
    *line = (struct line){buffer_slice(&partial->bytes), partial->oversized};
    lines->delivered = whole;
    return whole;
}

void lines_free(struct lines *lines)
{
    message_buffer_reset(&lines->partial);
    lines->delivered = false;
}

static void blank_out(char *at, const char *end, char byte)
{
    while ((at = memchr(at, byte, (size_t)(end - at))))
        *at = ' ';
}

/* In valid JSON a raw line break can only be white space. */
void lines_finish(struct buffer *out, size_t start)
{
    blank_out(out->data + start, out->data + out->length, '\n');
    blank_out(out->data + start, out->data + out->length, '\r');
    buffer_append_byte(out, '\n');
}
