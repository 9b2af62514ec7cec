/*
 * Finding out which era a backend speaks, and opening the connection in that era.
 *
 * Only server/discover tells, since many handshake servers answer anything else unasked. To it
 * they reply with an error, with silence, or by exiting. Silence may also be a slow start, so
 * initialize is then sent as well, to the same process, and the first to be answered decides.
 */
#pragma once

#include "mcp/backend/instance/pending.h"
#include "mcp/backend/instance/pool.h"

struct startup {
    enum first_message first_message;
    unsigned attempts;
    struct pending discover;
    struct pending initialize;
    bool sent_initialize;
    uint64_t wait_until; /* when silence counts as a refusal; 0 for never */
    struct arena arena;  /* holds what the backend last said of itself */
};

void startup_begin(struct instance *instance);
void startup_tick(struct instance *instance);
void startup_channel_ended(struct instance *instance, const char *why);
void startup_abandon(struct instance *instance);
