/*
 * What is remembered of a backend once its instances have gone: who it is, so that a handshake
 * needs no child, and its tools, for the consent page. A backend may tell each user something
 * else, so what one user's instance said is kept for that user alone.
 */
#pragma once

#include "mcp/backend/instance/pool.h"

/* Fills in the catalogue from the instance's answer to initialize or server/discover. */
void identity_take(struct instance *instance, struct slice result, struct slice server_info);
void identity_record_tools(const struct instance *instance);

/* A catalogue with no tools, in the era that this caller will get, or NULL. */
const struct catalogue *identity_find(struct pool *pool, const struct caller *caller);

/* What clients are told of a ready instance, without its tools. */
const struct catalogue *identity_of(const struct instance *instance);

void identities_free(struct pool *pool);
