/* The longest time for which the event loop was too busy to look at its descriptors. */
#pragma once

#include <uv.h>

struct stall_meter {
    uv_prepare_t each_turn;
    uint64_t busy_ns; /* in all, as of the last turn */
    uint64_t longest_ns;
};

void stall_meter_start(struct stall_meter *meter, uv_loop_t *loop);

/* The meter must last until the loop has run again. */
void stall_meter_stop(struct stall_meter *meter);
