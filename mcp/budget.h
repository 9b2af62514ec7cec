/*
 * Counts the memory that is held for signed-in callers beyond the moment of its arrival: the bodies
 * of open calls, answers that wait for a batch or a retry, events kept for replay, subscriptions,
 * and what a child has yet to read. Bytes on their way to or from a client are
 * web/server/capacity.c's.
 *
 * Each user has a share, and all shares have one total. Code that is about to hold more asks
 * whether there is room, and if not it refuses the request or drops what it would have kept. Only
 * what is held already counts, so that any one message fits an empty share. All of this runs on
 * the event loop.
 */
#pragma once

#include "core/policy/limits.h"
#include "core/policy/principal.h"

/* A message this small counts as part of its call, and is never refused for want of memory. */
#define SMALL_MESSAGE_BYTES 4096

struct budget;
struct share;

/* The bytes that one object counts against one share. Zeroed, it holds nothing. */
struct holding {
    struct share *share;
    size_t bytes;
};

enum room {
    ROOM_NONE_FOR_USER,
    ROOM_NONE_AT_ALL,
    ROOM_SCARCE, /* enough for what is needed, but not for what is only kept for a possible replay
                  */
    ROOM_AMPLE,
};

struct budget *budget_new(void);
void budget_configure(struct budget *budget, const struct limits *limits);
void budget_free(struct budget *budget);

/* Lasts as long as the budget. `principal` is NULL for what is held for everybody. */
struct share *budget_share(struct budget *budget, const struct principal *principal);

/* For `bytes` more. */
enum room share_room(const struct share *share, size_t bytes);

/* NULL if there is room for `bytes` more, and otherwise what to tell the client. */
const char *share_problem(const struct share *share, size_t bytes);

/* `share` must be set, unless this is 0 and it holds nothing. */
void holding_set(struct holding *holding, size_t bytes);
