#include "mcp/front/http/replay.h"

#include <stdlib.h>

/* Accounts for the event's struct and for its stream, which may be kept only for this event. */
#define OVERHEAD_BYTES 512

static size_t cost_of(const struct buffer *message)
{
    return message->capacity + OVERHEAD_BYTES;
}

void replay_keep(struct replay *replay, struct list *events, int64_t position,
                 struct buffer *message, bool sent)
{
    if (sent && cost_of(message) > replay->limit)
        return;
    struct event *event = memory_new(sizeof *event);
    event->position = position;
    event->message = buffer_take(message);
    list_append(events, &event->in_stream);
    list_append(sent ? &replay->sent : &replay->unsent, &event->in_replay);
    holding_set(&replay->holding, replay->holding.bytes + cost_of(&event->message));
}

void replay_mark_sent(struct replay *replay, struct event *event)
{
    list_remove(&event->in_replay);
    list_append(&replay->sent, &event->in_replay);
}

static void drop(struct replay *replay, struct event *event)
{
    holding_set(&replay->holding, replay->holding.bytes - cost_of(&event->message));
    list_remove(&event->in_stream);
    list_remove(&event->in_replay);
    buffer_free(&event->message);
    free(event);
}

/* Returns the next event to drop, or NULL if the kept events are within their limits. */
static struct link *next_to_evict(const struct replay *replay)
{
    bool is_over = replay->holding.bytes > replay->limit;
    enum room room = share_room(replay->holding.share, 0);
    if (replay->sent.first)
        return is_over || room < ROOM_AMPLE ? replay->sent.first : NULL;
    return (is_over && replay->unsent.count > 1) || room < ROOM_SCARCE ? replay->unsent.first
                                                                       : NULL;
}

struct list *replay_evict(struct replay *replay)
{
    struct link *oldest = next_to_evict(replay);
    if (!oldest)
        return NULL;
    struct event *event = CONTAINER_OF(oldest, struct event, in_replay);
    struct list *events = event->in_stream.list;
    drop(replay, event);
    return events;
}

void replay_drop(struct replay *replay, struct list *events, int64_t position)
{
    LIST_EACH (link, events) {
        struct event *event = CONTAINER_OF(link, struct event, in_stream);
        if (event->position > position)
            return;
        drop(replay, event);
    }
}
