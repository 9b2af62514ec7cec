/* Keeps a parked call under a lease, once the request that started it has been answered. */
#pragma once

#include "mcp/front/request.h"

/* The `keep_access` of a request's call. */
struct kept_access *parked_keep_access(struct call *call, void (*lost)(void *context),
                                       void *context);
