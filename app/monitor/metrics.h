/* Counters of traffic, and their text for Prometheus. */
#pragma once

#include "app/monitor/kind.h"
#include "mcp/backend/backends.h"

#define TRAFFIC_STATUSES 600
#define TRAFFIC_BUCKETS 13 /* the last has no bound */

struct monitor;

struct traffic {
    struct kind_traffic {
        uint64_t by_status[TRAFFIC_STATUSES];
        uint64_t by_duration[TRAFFIC_BUCKETS];
        uint64_t nanoseconds;
    } kinds[KIND_COUNT];
};

void traffic_count(struct traffic *traffic, enum request_kind kind,
                   const struct http_answer *answer);

/* In the text exposition format, version 0.0.4. `request` is the scrape. */
void metrics_write(struct buffer *out, const struct monitor *monitor,
                   const struct http_request *request);
