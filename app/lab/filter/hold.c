#include "app/lab/filter/hold.h"

#include <stdlib.h>

/* With a margin for the rounding of the client's clock and of ours. */
#define HOLD_MS (FAULT_SHORT_SECONDS * 1000 + 50)

struct hold {
    struct link link;
    uv_timer_t timer;
    struct http_exchange *exchange;
};

static void timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void end_hold(uv_timer_t *timer)
{
    struct hold *hold = timer->data;
    list_remove(&hold->link);
    uv_close((uv_handle_t *)timer, timer_closed);
    http_filter_resume(hold->exchange);
}

void hold_begin(struct lab *lab, struct http_exchange *exchange)
{
    uv_loop_t *loop = server_loop(lab->server);
    struct hold *hold = memory_new(sizeof *hold);
    *hold = (struct hold){.exchange = exchange};
    uv_timer_init(loop, &hold->timer);
    hold->timer.data = hold;
    uv_update_time(loop);
    uv_timer_start(&hold->timer, end_hold, HOLD_MS, 0);
    list_append(&lab->holds, &hold->link);
}

void hold_end_all(struct lab *lab)
{
    while (lab->holds.first)
        end_hold(&CONTAINER_OF(lab->holds.first, struct hold, link)->timer);
}
