/*
 * The event stream reader and the line splitter. However the bytes are cut into reads, each gives
 * what a plain reading of the whole gives, in bounded memory.
 */
#include "core/json/scan.h"
#include "mcp/backend/channel/sse.h"
#include "mcp/lines.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define LIMIT 48
#define OUTLINE_MAX 4096

/* The input itself decides the sizes of the reads. */
static struct slice next_read(struct arena *arena, struct slice *rest, bool whole)
{
    struct slice piece = slice_first(*rest, whole ? rest->length : 1 + (uint8_t)*rest->data % 13U);
    *rest = slice_after(*rest, piece.length);
    return (struct slice){memcpy(arena_new(arena, piece.length), piece.data, piece.length),
                          piece.length};
}

static void record(struct buffer *transcript, struct slice field)
{
    buffer_append_integer(transcript, (int64_t)field.length);
    buffer_append_byte(transcript, ':');
    buffer_append(transcript, field);
}

static void record_message(struct buffer *transcript, struct slice text, bool oversized)
{
    record(transcript,
           oversized ? SLICE("more than can be kept, and longer than any limit here") : text);
}

struct plain_reader {
    struct buffer *transcript;
    struct buffer *data;
    struct slice type;
    struct slice id;
    struct slice last_id;
};

/* HTML §9.2.6, "Interpreting an event stream". */
static void interpret_line(struct plain_reader *reader, struct slice line)
{
    if (!line.length) {
        struct slice data = buffer_slice(reader->data);
        reader->last_id = reader->id;
        if (data.length) {
            record(reader->transcript, reader->type.length ? reader->type : SLICE("message"));
            record_message(reader->transcript, slice_first(data, data.length - 1),
                           data.length - 1 > LIMIT);
        }
        buffer_clear(reader->data);
        reader->type = SLICE("");
        return;
    }
    const char *colon = memchr(line.data, ':', line.length);
    struct slice name = slice_first(line, colon ? (size_t)(colon - line.data) : line.length);
    struct slice value = slice_after(line, name.length + 1);
    value = slice_after(value, slice_starts_with(value, " "));
    if (slice_is(name, "data")) {
        buffer_append(reader->data, value);
        buffer_append_byte(reader->data, '\n');
    } else if (slice_is(name, "event")) {
        reader->type = value;
    } else if (slice_is(name, "id") && !slice_contains(value, '\0')) {
        reader->id = value;
    }
}

static struct slice events_by_the_standard(struct arena *arena, struct slice input)
{
    struct plain_reader reader = {fuzz_buffer(arena), fuzz_buffer(arena), SLICE(""), SLICE(""),
                                  SLICE("")};
    size_t start = 0;
    for (size_t at = 0; at < input.length; at++) {
        if (input.data[at] != '\r' && input.data[at] != '\n')
            continue;
        struct slice line = {input.data + start, at - start};
        bool too_long = line.length > SSE_FIELD_BYTES;
        if (start == 0 && slice_starts_with(line, "\xEF\xBB\xBF"))
            line = slice_after(line, 3);
        if (!too_long || slice_starts_with(line, "data:"))
            interpret_line(&reader, line);
        at += slice_starts_with(slice_after(input, at), "\r\n");
        start = at + 1;
    }
    record(reader.transcript, reader.last_id);
    return buffer_slice(reader.transcript);
}

static struct slice events_as_read(struct arena *arena, struct slice input, bool whole)
{
    struct buffer *transcript = fuzz_buffer(arena);
    struct sse_reader reader = {.data.limit = LIMIT};
    struct sse_event event;
    while (input.length) {
        for (struct slice piece = next_read(arena, &input, whole);
             sse_next(&reader, &piece, &event);) {
            record(transcript, event.type);
            record_message(transcript, event.data, event.oversized);
        }
        REQUIRE(reader.line.length <= SSE_FIELD_BYTES + 1 && reader.retry_ms >= 0);
        REQUIRE(reader.data.bytes.length <= (reader.data.oversized ? OUTLINE_MAX : LIMIT));
    }
    sse_restart(&reader);
    record(transcript, buffer_slice(&reader.last_id));
    sse_free(&reader);
    return buffer_slice(transcript);
}

void fuzz_sse(struct arena *arena, struct slice input)
{
    struct slice expected = events_by_the_standard(arena, input);
    REQUIRE(slice_equal(events_as_read(arena, input, true), expected));
    REQUIRE(slice_equal(events_as_read(arena, input, false), expected));
}

/* The outline of an oversized line is kept so that its id tells which call failed. */
static void check_line(const struct line *line, struct slice sent)
{
    REQUIRE(line->oversized == (sent.length > LIMIT));
    REQUIRE(line->oversized ? line->text.length <= OUTLINE_MAX : slice_equal(line->text, sent));
    struct slice id = span_get(json_scan(sent, NULL), "id");
    if (sent.length <= OUTLINE_MAX &&
        (span_type(id) == SPAN_NUMBER || span_type(id) == SPAN_STRING))
        REQUIRE(slice_equal(span_get(json_scan(line->text, NULL), "id"), id));
}

static void check_lines(struct arena *arena, struct slice input, bool whole)
{
    struct lines lines = {.partial.limit = LIMIT};
    struct slice unmatched = input;
    struct line line;
    while (input.length) {
        for (struct slice piece = next_read(arena, &input, whole);
             lines_next(&lines, &piece, &line);) {
            const char *end = memchr(unmatched.data, '\n', unmatched.length);
            REQUIRE(end != NULL);
            size_t length = (size_t)(end - unmatched.data);
            check_line(&line, slice_first(unmatched, length));
            unmatched = slice_after(unmatched, length + 1);
        }
    }
    REQUIRE(!slice_contains(unmatched, '\n'));
    lines_free(&lines);
}

void fuzz_lines(struct arena *arena, struct slice input)
{
    check_lines(arena, input, true);
    check_lines(arena, input, false);
    if (!json_scan(input, NULL).data)
        return;
    struct buffer *out = fuzz_buffer(arena);
    buffer_append(out, input);
    lines_finish(out, 0);
    REQUIRE(strcspn(out->data, "\r\n") == input.length && json_scan(buffer_slice(out), NULL).data);
}
