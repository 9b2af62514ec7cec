#include "core/base/clock.h"

#include <time.h>

static int64_t read_milliseconds(const struct clock *clock, clockid_t source)
{
    struct timespec now = {0};
    clock_gettime(source, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 + clock->offset_ms;
}

int64_t clock_milliseconds(const struct clock *clock)
{
    return read_milliseconds(clock, CLOCK_REALTIME);
}

int64_t clock_steady_seconds(const struct clock *clock)
{
    return read_milliseconds(clock, CLOCK_BOOTTIME) / 1000;
}

int64_t clock_seconds(const struct clock *clock)
{
    return clock_milliseconds(clock) / 1000;
}

int64_t clock_lead_seconds(const struct clock *clock)
{
    return clock->moves_alone ? clock->offset_ms / 1000 : 0;
}

int64_t clock_monotonic_ms(void)
{
    return read_milliseconds(&(struct clock){0}, CLOCK_MONOTONIC);
}
