/* A client's params as the backend gets them: byte for byte, but for ids, tokens and state. */
#pragma once

#include "mcp/backend/relay/relay.h"

/* Both add to an open object. The first adds all but `_meta`. */
void outbound_write_members(struct buffer *out, const struct relay *relay);
void outbound_write_meta(struct buffer *out, const struct relay *relay);

/* The params of notifications/progress, with another token. */
void outbound_write_progress(struct buffer *out, struct slice params, struct slice token);
