/* Every method of either era: the scope that it needs, and who serves it. */
#pragma once

#include "mcp/front/request.h"

enum method_trait {
    METHOD_HANDSHAKE = 1 << 0,     /* exists in that era */
    METHOD_PER_REQUEST = 1 << 1,   /* likewise */
    METHOD_NEEDS_BACKEND = 1 << 2, /* is served once the catalogue is there */
    METHOD_CACHEABLE = 1 << 3,     /* its result carries cache hints in the per-request era */
    METHOD_LISTS_TOOLS = 1 << 4,
    METHOD_CALLS_TOOL = 1 << 5,     /* needs the scopes of that tool instead of `scope` */
    METHOD_STREAMS = 1 << 6,        /* has no end of its own, so nothing waits for it */
    METHOD_WHILE_STOPPING = 1 << 7, /* starts no work, so a stopping server still serves it */
};

struct method {
    const char *name;
    unsigned traits;
    scope_set scope;
    /* Answers a request, now or later. `catalogue` may be NULL without METHOD_NEEDS_BACKEND. */
    void (*serve)(struct request *request, const struct catalogue *catalogue);
};

/* There is a row for every message: unknown methods and responses too. */
const struct method *method_of(const struct message *message, enum era era);
