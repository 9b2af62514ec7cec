#include "app/monitor/stall_meter.h"
#include "tests/unit/support.h"

#define MS UINT64_C(1000000)

static void block_the_loop(uv_timer_t *timer)
{
    uint64_t began = uv_hrtime();
    uv_sleep(20);
    *(uint64_t *)timer->data = uv_hrtime() - began;
}

static void a_blocked_turn_is_a_stall_and_waiting_for_events_is_not(void **state)
{
    (void)state;
    uv_loop_t loop;
    uint64_t blocked_ns = 0;
    uv_timer_t timer = {.data = &blocked_ns};
    struct stall_meter meter = {0};
    uv_loop_init(&loop);
    uv_timer_init(&loop, &timer);
    uint64_t began = uv_hrtime();
    stall_meter_start(&meter, &loop);
    uv_timer_start(&timer, block_the_loop, 100, 0);
    while (blocked_ns == 0)
        uv_run(&loop, UV_RUN_ONCE);
    uv_run(&loop, UV_RUN_NOWAIT);

    assert_true(meter.longest_ns >= blocked_ns && blocked_ns >= 20 * MS);
    assert_true(meter.longest_ns <= uv_hrtime() - began - uv_metrics_idle_time(&loop));
    stall_meter_stop(&meter);
    uv_close((uv_handle_t *)&timer, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blocked_turn_is_a_stall_and_waiting_for_events_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
