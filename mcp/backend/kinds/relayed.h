/* Another program's MCP server as a backend: a stdio child or an HTTP upstream. */
#pragma once

#include "mcp/backend/base/backend.h"

extern const struct backend_operations relayed_operations;
