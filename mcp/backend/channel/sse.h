/* A reader of text/event-stream (HTML, "Server-sent events"). It does no input or output. */
#pragma once

#include "mcp/message_buffer.h"

#define SSE_FIELD_BYTES 1024 /* for any field but data; a longer one is ignored */

struct sse_event {
    struct slice type; /* "message" unless the event names another */
    struct slice data;
    bool oversized; /* `data` is only an outline: see mcp/message_buffer.h */
};

/* Zeroed apart from `data.limit`, it is ready. */
struct sse_reader {
    struct message_buffer data;
    struct buffer last_id; /* as of the last whole event */
    int64_t retry_ms;      /* 0 until the stream says */

    struct buffer line; /* all of it, or only "data:" while `in_data` */
    struct buffer type;
    struct buffer next_id;
    bool in_data;
    bool skip_space;
    bool has_data;
    bool after_return;
    bool past_first_line;
    bool delivered;
};

/*
 * Takes the next event off `rest`. It is valid until the next call. False when `rest` is used
 * up.
 */
bool sse_next(struct sse_reader *reader, struct slice *rest, struct sse_event *event);

/* For a new connection: forgets the unfinished event, and keeps `last_id` and `retry_ms`. */
void sse_restart(struct sse_reader *reader);
void sse_free(struct sse_reader *reader);
