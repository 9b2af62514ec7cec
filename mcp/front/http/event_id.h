/*
 * An event's id is "STREAM-POSITION": the stream's number, led by "g" for the one that GET opens,
 * and the event's place in it. An event with no message, which only gives the client an id to come
 * back with, has "-" and a count after the position that it stands at.
 */
#pragma once

#include "core/base/slice.h"

#include <stdint.h>

#define EVENT_ID_BYTES 72

struct event_id {
    bool standalone;
    int64_t stream;
    int64_t position;
    int64_t empty_count; /* 0 for an event with a message */
};

void event_id_write(const struct event_id *id, char text[static EVENT_ID_BYTES]);

/* False if `text` is no event's id. */
bool event_id_read(struct slice text, struct event_id *id);
