#include "core/base/rate_counter.h"

#define PERIOD_SECONDS 60

int64_t rate_counter_add(struct rate_counter *rate_counter, int64_t now)
{
    if (rate_counter->taken == 0 || now < rate_counter->since ||
        now >= rate_counter->since + PERIOD_SECONDS)
        *rate_counter = (struct rate_counter){.since = now};
    return ++rate_counter->taken;
}
