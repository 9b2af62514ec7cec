/*
 * The wait between a signal and the end of `serve` or `stdio`. It is over when no call is open,
 * when `shutdownSeconds` have passed, or at a second signal.
 */
#pragma once

#include "core/base/log.h"

#include <uv.h>

struct shutdown {
    /* The owner sets these, initializes and closes the timer, and zeroes the rest. */
    const struct log *log;
    bool (*has_open_calls)(struct shutdown *shutdown);
    void (*stop)(struct shutdown *shutdown); /* ends whatever is still open */
    uv_timer_t timer;

    bool begun;
    bool announced;
    int64_t seconds;
    uint64_t begun_at; /* loop time */
};

/* For each signal. By then the owner refuses new calls. */
void shutdown_request(struct shutdown *shutdown, int64_t seconds);
