/* Which tools a pass may see and call. Listing and calling ask the same question here. */
#pragma once

#include "mcp/call.h"
#include "mcp/gate/auth_context.h"

/* What a request takes. */
struct need {
    scope_set scopes; /* of its method */
    const char *tool; /* of tools/call; otherwise NULL */
    bool listed;      /* the backend lists that tool */
    bool read_only;   /* and marks it readOnlyHint */
};

enum permission {
    PERMISSION_DENIED,  /* no scope that the caller may hold would help */
    PERMISSION_STEP_UP, /* a token with more scope would */
    PERMISSION_GRANTED,
};

/* Every scope that the request takes, held or not. */
scope_set permission_scopes(const struct service *service, const struct need *need);

enum permission permission_of(const struct auth_context *auth, const struct need *need);
