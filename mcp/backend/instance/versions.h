/* The versions of the handshake era that postern speaks to a server, numbered from the newest. */
#pragma once

#include "mcp/message.h"

#define VERSIONS_COUNT 4

const char *version_name(size_t index);

/* This and the next return VERSIONS_COUNT if there is no such version. */
size_t version_index(struct slice name);

/* The version to offer after initialize refused this one. `error` is zeroed after an HTTP 400. */
size_t version_after_refusal(size_t refused, const struct rpc_error *error);

/* Whether the error lists the server's versions in the per-request way, and none has a handshake.
 */
bool version_error_rules_out_handshake(const struct rpc_error *error);
