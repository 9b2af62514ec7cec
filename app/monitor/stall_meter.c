#include "app/monitor/stall_meter.h"

static uint64_t busy_ns(uv_loop_t *loop)
{
    return uv_hrtime() - uv_metrics_idle_time(loop);
}

static void measure_turn(uv_prepare_t *handle)
{
    struct stall_meter *meter = handle->data;
    uint64_t busy = busy_ns(handle->loop);
    if (busy > meter->busy_ns + meter->longest_ns)
        meter->longest_ns = busy - meter->busy_ns;
    meter->busy_ns = busy;
}

void stall_meter_start(struct stall_meter *meter, uv_loop_t *loop)
{
    uv_loop_configure(loop, UV_METRICS_IDLE_TIME);
    meter->busy_ns = busy_ns(loop);
    uv_prepare_init(loop, &meter->each_turn);
    meter->each_turn.data = meter;
    uv_prepare_start(&meter->each_turn, measure_turn);
}

void stall_meter_stop(struct stall_meter *meter)
{
    uv_close((uv_handle_t *)&meter->each_turn, NULL);
}
