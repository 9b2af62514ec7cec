/*
 * A bounded queue that serves its senders in turn. It has no lock of its own.
 *
 * One sender may run only so many jobs at once, which leaves threads for the others. Anonymous
 * senders are many and cost nothing to make, so together they get every second turn. In a full
 * queue, the sender with the most jobs waiting loses its newest.
 */
#pragma once

#include "core/base/list.h"
#include "core/base/map.h"

/* Zeroed, it is postern itself. */
struct sender {
    const char *name; /* of a user or a machine client, or else of a network */
    bool is_anonymous;
};

/* The jobs of one sender. */
struct backlog;

/* Ready once `capacity` and `running_max` are set. It holds memory only while it has jobs. */
struct fair_queue {
    size_t capacity;    /* of waiting jobs */
    size_t running_max; /* for one sender */
    size_t waiting;
    struct map by_name;
    struct list backlogs;
    struct list turns[2]; /* of backlogs that could start a job, by `is_anonymous` */
    bool anonymous_is_next;
};

/* Returns the job that found no room: `job` itself, one that gave way to it, or NULL. */
struct link *fair_queue_add(struct fair_queue *queue, struct sender sender, struct link *job);

bool fair_queue_can_start(const struct fair_queue *queue);

/* The job whose turn it is, or NULL. It runs until `backlog` is given to fair_queue_finish(). */
struct link *fair_queue_start(struct fair_queue *queue, struct backlog **backlog);
void fair_queue_finish(struct fair_queue *queue, struct backlog *backlog);
