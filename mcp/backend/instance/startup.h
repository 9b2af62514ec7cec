/*
 * Finding out which eras a backend speaks, and opening the connection in the right one.
 *
 * The probe is server/discover, since many handshake servers answer anything else unasked. To it
 * they reply with an error, with silence, or by exiting. Silence may also be a slow start, so
 * initialize is then sent as well, to the same process, and the first to be answered decides.
 *
 * A server that answers the probe does not say whether it has a handshake too. That takes a trial:
 * initialize, on a fresh connection. If that meets silence, server/discover tells whether the
 * server has started at all.
 */
#pragma once

#include "mcp/backend/instance/pending.h"
#include "mcp/backend/instance/pool.h"

/* How a connection is opened. A launch makes each attempt at most once for each version. */
enum attempt {
    ATTEMPT_PROBE,
    ATTEMPT_TRIAL,
    ATTEMPT_DISCOVER,
    ATTEMPT_INITIALIZE,
    ATTEMPT_OLD_SSE, /* initialize, over the transport of 2024-11-05 */
};

struct startup {
    struct pending discover;
    struct pending initialize;
    struct arena arena; /* holds what the backend last said of itself, or `refusal` */

    /* Of this launch. */
    unsigned attempts;      /* a bit for each that was made */
    bool failed[ERA_COUNT]; /* it was tried, and has not worked */
    bool refused_caller;    /* the last refusal says nothing of the server's eras */
    bool discover_refused;
    bool may_be_old_sse;
    const char *refusal;    /* why initialize first failed */
    size_t version_offered; /* as in struct eras */

    /* Of this connection. */
    enum attempt attempt;
    bool sent_discover;
    bool sent_initialize;
    bool lowered_version;
    uint64_t wait_until; /* when silence counts as a refusal; 0 for never */
};

/* The handshake era unless the other is certain, since it depends on the caller's capabilities. */
enum era startup_expected_era(const struct instance *instance);

void startup_begin(struct instance *instance);
void startup_tick(struct instance *instance);
void startup_channel_ended(struct instance *instance, const char *why);
void startup_abandon(struct instance *instance);
