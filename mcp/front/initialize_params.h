/* What a handshake client said of itself in `initialize`, and the revision agreed with it. */
#pragma once

#include "mcp/front/era.h"

#define ALREADY_INITIALIZED "This session is initialized already"

struct initialize_params {
    const struct revision *revision;
    struct slice capabilities; /* an object */
    struct slice client_info;  /* an object, or absent */
};

/* From the params of `initialize`. A version that is not served is met with the latest. */
struct rpc_error initialize_params_read(struct arena *arena, struct slice params,
                                        struct initialize_params *initialize);

/*
 * Params that initialize_params_read() takes, small enough for a session id to carry in a header.
 * If they are too large, the capabilities of the core protocol and the client's name are kept
 * first.
 */
struct slice initialize_params_abridge(struct arena *arena,
                                       const struct initialize_params *initialize);
