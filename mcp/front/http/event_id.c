#include "mcp/front/http/event_id.h"

#include <inttypes.h>
#include <stdio.h>

void event_id_write(const struct event_id *id, char text[static EVENT_ID_BYTES])
{
    int length = snprintf(text, EVENT_ID_BYTES, "%s%" PRId64 "-%" PRId64, id->standalone ? "g" : "",
                          id->stream, id->position);
    if (id->empty_count)
        snprintf(text + length, EVENT_ID_BYTES - (size_t)length, "-%" PRId64, id->empty_count);
}

bool event_id_read(struct slice text, struct event_id *id)
{
    struct slice stream;
    struct slice position;
    *id = (struct event_id){.standalone = slice_starts_with(text, "g")};
    text = slice_after(text, id->standalone);
    return slice_next(&text, '-', &stream) && slice_to_integer(stream, &id->stream) &&
           slice_next(&text, '-', &position) && slice_to_integer(position, &id->position) &&
           (!text.data || slice_to_integer(text, &id->empty_count));
}
