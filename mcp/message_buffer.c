#include "mcp/message_buffer.h"

#define OUTLINE_BYTES 4096

static void add_to_outline(struct message_buffer *message, struct slice piece)
{
    for (size_t i = 0; i < piece.length; i++) {
        char byte = piece.data[i];
        bool outermost = message->depth <= 1;
        if (message->escaped)
            message->escaped = false;
        else if (byte == '"')
            message->in_string = !message->in_string;
        else if (message->in_string)
            message->escaped = byte == '\\';
        else if (byte == '{' || byte == '[')
            message->depth++;
        else if ((byte == '}' || byte == ']') && message->depth > 0)
            message->depth--;
        if (outermost || message->depth <= 1)
            buffer_append_byte(&message->bytes, byte);
    }
}

void message_buffer_add(struct message_buffer *message, struct slice piece)
{
    if (!message->oversized && piece.length <= message->limit - message->bytes.length) {
        buffer_append(&message->bytes, piece);
        return;
    }
    if (!message->oversized) {
        struct buffer start = buffer_take(&message->bytes);
        message->oversized = true;
        message->bytes.limit = OUTLINE_BYTES;
        add_to_outline(message, buffer_slice(&start));
        buffer_free(&start);
    }
    add_to_outline(message, piece);
}

void message_buffer_reset(struct message_buffer *message)
{
    buffer_free(&message->bytes);
    *message = (struct message_buffer){.limit = message->limit};
}
