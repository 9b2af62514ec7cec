/* Which web pages may call a service. This is what stops DNS rebinding. */
#pragma once

#include "mcp/gate/auth_context.h"

/* Ours, loopback, or one of allowedOrigins. */
bool origin_is_trusted(struct arena *arena, const struct policy *policy, const char *origin);

/* "scheme://host[:port]", which "null" is not. */
bool origin_is_well_formed(struct arena *arena, const char *origin);

/* STORE_OK if an https redirect URI of the client has this origin, STORE_NOT_FOUND if none has. */
enum store_result origin_find_in_client(struct reading *reading, struct arena *arena,
                                        const struct policy *policy, const char *client_id,
                                        const char *origin);
