#include "web/fair_queue.h"

#include <stdlib.h>
#include <string.h>

/* In a full queue, each job of an anonymous sender counts as this many. */
#define ANONYMOUS_WEIGHT 16

struct backlog {
    struct list waiting;
    size_t running;
    bool is_anonymous;
    struct link in_queue;
    struct link turn;
    char name[];
};

static struct backlog *backlog_of(struct fair_queue *queue, struct sender sender)
{
    struct slice name = slice_of(sender.name ? sender.name : "");
    struct backlog *backlog = map_get(&queue->by_name, name);
    if (backlog)
        return backlog;
    backlog = memory_new(sizeof *backlog + name.length + 1);
    memcpy(backlog->name, name.data, name.length);
    backlog->is_anonymous = sender.is_anonymous;
    map_put(&queue->by_name, name, backlog);
    list_append(&queue->backlogs, &backlog->in_queue);
    return backlog;
}

/* After any change to a backlog. */
static void settle(struct fair_queue *queue, struct backlog *backlog)
{
    if (backlog->waiting.count == 0 || backlog->running >= queue->running_max)
        list_remove(&backlog->turn);
    else if (!backlog->turn.list)
        list_append(&queue->turns[backlog->is_anonymous], &backlog->turn);
}

static void settle_or_free(struct fair_queue *queue, struct backlog *backlog)
{
    settle(queue, backlog);
    if (backlog->waiting.count > 0 || backlog->running > 0)
        return;
    map_remove(&queue->by_name, slice_of(backlog->name));
    list_remove(&backlog->in_queue);
    free(backlog);
}

static size_t weight_of(const struct backlog *backlog)
{
    return backlog->waiting.count * (backlog->is_anonymous ? ANONYMOUS_WEIGHT : 1);
}

/* `newcomer` unless another is heavier. */
static struct backlog *heaviest(const struct fair_queue *queue, struct backlog *newcomer)
{
    struct backlog *found = newcomer;
    LIST_EACH (link, &queue->backlogs) {
        struct backlog *backlog = CONTAINER_OF(link, struct backlog, in_queue);
        if (weight_of(backlog) > weight_of(found))
            found = backlog;
    }
    return found;
}

struct link *fair_queue_add(struct fair_queue *queue, struct sender sender, struct link *job)
{
    struct backlog *backlog = backlog_of(queue, sender);
    list_append(&backlog->waiting, job);
    settle(queue, backlog);
    if (queue->waiting < queue->capacity) {
        queue->waiting++;
        return NULL;
    }
    struct backlog *loser = heaviest(queue, backlog);
    struct link *newest = loser->waiting.last;
    list_remove(newest);
    settle_or_free(queue, loser);
    return newest;
}

bool fair_queue_can_start(const struct fair_queue *queue)
{
    return queue->turns[false].count > 0 || queue->turns[true].count > 0;
}

struct link *fair_queue_start(struct fair_queue *queue, struct backlog **backlog)
{
    bool anonymous = queue->anonymous_is_next;
    if (queue->turns[anonymous].count == 0)
        anonymous = !anonymous;
    struct link *turn = list_shift(&queue->turns[anonymous]);
    if (!turn)
        return NULL;
    queue->anonymous_is_next = !anonymous;
    queue->waiting--;
    *backlog = CONTAINER_OF(turn, struct backlog, turn);
    struct link *job = list_shift(&(*backlog)->waiting);
    (*backlog)->running++;
    settle(queue, *backlog);
    return job;
}

void fair_queue_finish(struct fair_queue *queue, struct backlog *backlog)
{
    backlog->running--;
    settle_or_free(queue, backlog);
}
