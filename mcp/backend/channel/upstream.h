/*
 * Streamable HTTP, as a client of either era, and with `old_sse` the HTTP+SSE transport of
 * 2024-11-05, in which everything comes back on one event stream.
 */
#pragma once

#include "mcp/backend/channel/channel.h"

/* NULL if the configuration is unusable. */
struct channel *upstream_open(const struct channel_options *options, bool old_sse,
                              struct error *error);
