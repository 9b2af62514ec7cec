/*
 * What is remembered of a backend once its instances have gone: who it is, so that a handshake
 * needs no child, and its tools, for the consent page. A backend may tell each user something
 * else, so what one user's instance said is kept for that user alone.
 */
#pragma once

#include "mcp/backend/instance/pool.h"

/* In each, `principal` is NULL for what a warm-up or a shared instance said. */
void identity_remember(struct pool *pool, const struct principal *principal,
                       const struct catalogue *catalogue);
void identity_record_tools(struct pool *pool, const struct principal *principal,
                           const struct catalogue *catalogue);

/* A catalogue with no tools, or NULL. */
const struct catalogue *identity_find(const struct pool *pool, const struct principal *principal);

void identities_free(struct pool *pool);
