/* Counts how often something happens in a minute, so that a flood can be left unrecorded. */
#pragma once

#include <stdint.h>

/* A zeroed counter is ready for use. */
struct rate_counter {
    int64_t since;
    int64_t count;
};

/* Counts one more at `now`, in seconds, and returns its number within its minute, from 1. */
int64_t rate_counter_add(struct rate_counter *counter, int64_t now);
