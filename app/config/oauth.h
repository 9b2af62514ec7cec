/* Reads a service's `oauth`, as postern and MCP clients write it. Private to this folder. */
#pragma once

#include "app/config/backend.h"
#include "app/config/expand.h"

bool oauth_read(struct reader *reader, const struct item *item, struct expansion *expansion,
                struct backend_settings *backend);
