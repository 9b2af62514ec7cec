/* What a server is told that a client can do. */
#pragma once

#include "mcp/call.h"

/* The caller's capabilities, less those that cannot reach or work with a server of `era`. */
void capabilities_write(struct buffer *out, const char *key, const struct caller *caller,
                        enum era era);
