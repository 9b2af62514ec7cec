#include "core/base/rate_counter.h"

#define PERIOD_SECONDS 60

int64_t rate_counter_add(struct rate_counter *counter, int64_t now)
{
    if (counter->count == 0 || now < counter->since || now >= counter->since + PERIOD_SECONDS)
        *counter = (struct rate_counter){.since = now};
    return ++counter->count;
}
