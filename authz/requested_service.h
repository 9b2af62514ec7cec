/* Which service a client asks for (RFC 8707 §2). A token is for one service. */
#pragma once

#include "authz/oauth_error.h"

/*
 * The service that `resources` name. If they name none: the only service there is, or the only one
 * whose scopes are in `scope`, or else NULL.
 */
struct oauth_error requested_service(struct arena *arena, const struct policy *policy,
                                     struct strings resources, const char *scope,
                                     const struct service **service);
