/* What an operator can ask of a running server: /healthz, /metrics, and why clients fail. */
#pragma once

#include "app/monitor/attempts.h"
#include "app/monitor/metrics.h"
#include "app/monitor/stall_meter.h"
#include "mcp/backend/backends.h"
#include "web/fetch_gate.h"
#include "web/server/tls.h"

/* The owner sets the first four members and zeroes the rest. Only the event loop touches it. */
struct monitor {
    const struct mcp_environment *environment;
    struct backends *backends;
    struct fetch_gate *fetches;
    struct tls *tls; /* NULL for plain HTTP */
    struct traffic traffic;
    struct attempt_budget budget;
    struct stall_meter stalls; /* the owner starts and stops it */
    bool log_requests;         /* the owner sets it with each configuration */
    uint64_t health_asked_at;  /* loop time, or 0 */
    bool stopping;             /* the owner sets it when a shutdown begins */
};

/* Whether /healthz was asked lately, as it is by a balancer. */
bool monitor_is_watched(const struct monitor *monitor);

struct route_table monitor_routes(struct monitor *monitor);
struct http_observer monitor_observer(struct monitor *monitor);
