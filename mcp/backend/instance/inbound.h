/* What an instance makes of all that its channel brings: messages, failures and stderr. */
#pragma once

#include "mcp/backend/channel/channel.h"

/* Their context is the instance. */
extern const struct channel_events inbound_events;
