/* The time by which tokens, codes and sessions expire. A zeroed clock tells the real time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock {
    _Atomic int64_t offset_ms;
    bool moves_alone; /* peers keep the real time, whatever the offset */
};

/* Since the Unix epoch. Safe on any thread. */
int64_t clock_seconds(const struct clock *clock);
int64_t clock_milliseconds(const struct clock *clock);

/* How far this clock is ahead of the one by which a peer dates what it signs. */
int64_t clock_lead_seconds(const struct clock *clock);

/* Since some moment before the process began. Setting the system's clock does not move it. */
int64_t clock_steady_seconds(const struct clock *clock);

/* CLOCK_MONOTONIC, for waits and deadlines, which no `struct clock` moves. */
int64_t clock_monotonic_ms(void);
