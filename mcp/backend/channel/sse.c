#include "mcp/backend/channel/sse.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static void forget_event(struct sse_reader *reader)
{
    message_buffer_reset(&reader->data);
    buffer_clear(&reader->type);
    reader->has_data = false;
    reader->delivered = false;
}

static void replace(struct buffer *buffer, struct slice value)
{
    buffer_clear(buffer);
    buffer_append(buffer, value);
}

static struct slice line_so_far(const struct sse_reader *reader)
{
    struct slice line = buffer_slice(&reader->line);
    if (!reader->past_first_line && slice_starts_with(line, BYTE_ORDER_MARK))
        return slice_after(line, sizeof(BYTE_ORDER_MARK) - 1);
    return line;
}

static void begin_data(struct sse_reader *reader)
{
    if (reader->has_data)
        message_buffer_add(&reader->data, SLICE("\n"));
    reader->has_data = true;
    reader->in_data = true;
    reader->skip_space = true;
}

/* Data goes straight to its own buffer, so that a large message is held only once. */
static void take_part_of_line(struct sse_reader *reader, struct slice part)
{
    for (; part.length > 0 && !reader->in_data; part = slice_after(part, 1)) {
        if (reader->line.length > SSE_FIELD_BYTES)
            return;
        buffer_append_byte(&reader->line, part.data[0]);
        if (part.data[0] == ':' && slice_is(line_so_far(reader), "data:"))
            begin_data(reader);
    }
    if (part.length == 0)
        return;
    message_buffer_add(&reader->data, slice_after(part, reader->skip_space && part.data[0] == ' '));
    reader->skip_space = false;
}

static void take_field(struct sse_reader *reader, struct slice value)
{
    struct slice name;
    slice_next(&value, ':', &name);
    value = value.data ? slice_after(value, slice_starts_with(value, " ")) : SLICE("");
    int64_t milliseconds;
    if (slice_is(name, "data"))
        begin_data(reader);
    else if (slice_is(name, "event"))
        replace(&reader->type, value);
    else if (slice_is(name, "id") && !slice_contains(value, '\0'))
        replace(&reader->next_id, value);
    else if (slice_is(name, "retry") && slice_to_integer(value, &milliseconds))
        reader->retry_ms = milliseconds;
}

/* Whether the line was empty, and so ends an event. */
static bool end_line(struct sse_reader *reader)
{
    struct slice line = line_so_far(reader);
    if (line.length > 0 && !reader->in_data && reader->line.length <= SSE_FIELD_BYTES)
        take_field(reader, line);
    buffer_clear(&reader->line);
    reader->in_data = false;
    reader->past_first_line = true;
    return line.length == 0;
}

static size_t length_of_line(struct slice bytes)
{
    size_t length = 0;
    while (length < bytes.length && bytes.data[length] != '\n' && bytes.data[length] != '\r')
        length++;
    return length;
}

bool sse_next(struct sse_reader *reader, struct slice *rest, struct sse_event *event)
{
    if (reader->delivered)
        forget_event(reader);
    while (rest->length > 0) {
        *rest = slice_after(*rest, reader->after_return && rest->data[0] == '\n');
        size_t length = length_of_line(*rest);
        take_part_of_line(reader, slice_first(*rest, length));
        bool ended = length < rest->length;
        reader->after_return = ended && rest->data[length] == '\r';
        *rest = slice_after(*rest, length + 1);
        if (!ended || !end_line(reader))
            continue;

        replace(&reader->last_id, buffer_slice(&reader->next_id));
        if (reader->has_data) {
            *event = (struct sse_event){
                .type = reader->type.length ? buffer_slice(&reader->type) : SLICE("message"),
                .data = buffer_slice(&reader->data.bytes),
                .oversized = reader->data.oversized,
            };
            reader->delivered = true;
            return true;
        }
        forget_event(reader);
    }
    return false;
}

void sse_restart(struct sse_reader *reader)
{
    forget_event(reader);
    buffer_clear(&reader->line);
    replace(&reader->next_id, buffer_slice(&reader->last_id));
    reader->in_data = false;
    reader->after_return = false;
    reader->past_first_line = false;
}

void sse_free(struct sse_reader *reader)
{
    message_buffer_reset(&reader->data);
    buffer_free(&reader->last_id);
    buffer_free(&reader->line);
    buffer_free(&reader->type);
    buffer_free(&reader->next_id);
}
