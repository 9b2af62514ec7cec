#include "mcp/backend/base/deferred.h"

static void run_due(uv_idle_t *idle)
{
    struct deferred_queue *deferred_queue = CONTAINER_OF(idle, struct deferred_queue, idle);
    for (struct link *link; (link = list_shift(&deferred_queue->due));) {
        struct deferred *deferred = CONTAINER_OF(link, struct deferred, link);
        deferred->run(deferred);
    }
    uv_idle_stop(idle);
}

void deferred_queue_init(struct deferred_queue *deferred_queue, uv_loop_t *loop)
{
    uv_idle_init(loop, &deferred_queue->idle);
}

void deferred_add(struct deferred_queue *deferred_queue, struct deferred *deferred,
                  void (*run)(struct deferred *deferred))
{
    deferred->run = run;
    list_remove(&deferred->link);
    list_append(&deferred_queue->due, &deferred->link);
    uv_idle_start(&deferred_queue->idle, run_due);
}

void deferred_cancel(struct deferred *deferred)
{
    list_remove(&deferred->link);
}
