/*
 * Work put off until the loop's next turn, when no callback is on the stack: writing all that one
 * turn produced in one step, and releasing what a caller further up may still be looking at.
 */
#pragma once

#include "core/base/list.h"

#include <uv.h>

struct deferred {
    struct link link;
    void (*run)(struct deferred *deferred);
};

struct deferred_queue {
    uv_idle_t idle;
    struct list due;
};

void deferred_queue_init(struct deferred_queue *deferred_queue, uv_loop_t *loop);

/* Items run in the order in which they were added. One that is already due moves to the end. */
void deferred_add(struct deferred_queue *deferred_queue, struct deferred *deferred,
                  void (*run)(struct deferred *deferred));
void deferred_cancel(struct deferred *deferred);
