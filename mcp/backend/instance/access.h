/*
 * An instance acts for its principal even with no call open: a child runs on, and an upstream's
 * stream reconnects with new assertions. So it ends when that principal loses the service, and it
 * follows a change of the user's groups.
 */
#pragma once

#include "mcp/backend/instance/pool.h"

/* When the pool starts. From then on, whoever gets an instance has passed the gate. */
void access_start(struct pool *pool);

/* For an instance whose principal passed the gate long ago. The check precedes its launch. */
void access_doubt(struct pool *pool);

/* At each tick. Looks at the principals only if access or the policy may have changed. */
void access_check(struct pool *pool);
