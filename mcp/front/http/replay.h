/*
 * The events that a session keeps for its client to resume from, within `limit` bytes. Those that
 * were written to a connection are dropped first, then the oldest unsent. The newest unsent one is
 * kept whatever its size, since it may be the answer that the client is coming back for.
 *
 * The memory budget overrides both rules. Written events are kept only while the budget has ample
 * room, and unsent ones only while it has any room.
 */
#pragma once

#include "core/base/buffer.h"
#include "core/base/list.h"
#include "mcp/budget.h"

/* To initialize one, zero it and set `limit` and `holding.share`. */
struct replay {
    size_t limit;
    struct holding holding;
    struct list sent;
    struct list unsent;
};

struct event {
    struct link in_stream;
    struct link in_replay;
    int64_t position;
    struct buffer message;
};

/* Appends to a stream's `events`, taking the contents of `message`. Call replay_evict() next. */
void replay_keep(struct replay *replay, struct list *events, int64_t position,
                 struct buffer *message, bool sent);

void replay_mark_sent(struct replay *replay, struct event *event);

/* Drops one event, and returns the list that it was in. NULL once what is kept fits. */
struct list *replay_evict(struct replay *replay);

/* Drops a stream's events up to and including `position`. */
void replay_drop(struct replay *replay, struct list *events, int64_t position);
