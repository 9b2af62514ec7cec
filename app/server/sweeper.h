/* Removes what has expired, in batches small enough that other writes are not held up. */
#pragma once

#include "core/policy/policy.h"
#include "mcp/environment.h"

struct sweeper;

struct sweeper *sweeper_start(const struct mcp_environment *environment);
void sweeper_configure(struct sweeper *sweeper, const struct policy *policy);

/* Call this after workers_stop(). The memory is freed when the loop next runs. */
void sweeper_free(struct sweeper *sweeper);
