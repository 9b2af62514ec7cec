#include "app/server/shutdown.h"

#include "core/base/list.h"

#define CHECK_MS 10
#define ANNOUNCE_AFTER_MS 200

static void stop(struct shutdown *shutdown)
{
    uv_timer_stop(&shutdown->timer);
    shutdown->stop(shutdown);
}

static void check(uv_timer_t *timer)
{
    struct shutdown *shutdown = CONTAINER_OF(timer, struct shutdown, timer);
    uint64_t waited_ms = uv_now(timer->loop) - shutdown->begun_at;
    if (!shutdown->has_open_calls(shutdown)) {
        stop(shutdown);
    } else if (waited_ms >= (uint64_t)shutdown->seconds * 1000) {
        log_warning(shutdown->log, "stopping: ending the calls that outlasted shutdownSeconds");
        stop(shutdown);
    } else if (waited_ms >= ANNOUNCE_AFTER_MS && !shutdown->announced) {
        shutdown->announced = true;
        log_info(shutdown->log,
                 "stopping: waiting up to %lld s for open calls; a second signal ends them",
                 (long long)shutdown->seconds);
    }
}

void shutdown_request(struct shutdown *shutdown, int64_t seconds)
{
    if (shutdown->begun) {
        stop(shutdown);
        return;
    }
    shutdown->begun = true;
    shutdown->seconds = seconds;
    shutdown->begun_at = uv_now(shutdown->timer.loop);
    uv_timer_start(&shutdown->timer, check, 0, CHECK_MS);
}
