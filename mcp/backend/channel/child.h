/* The stdio transport, to a server that runs under a keeper (mcp/backend/channel/keeper.h). */
#pragma once

#include "mcp/backend/channel/channel.h"

/* NULL if not even the keeper could be started. */
struct channel *child_open(const struct channel_options *options, struct error *error);
