/*
 * The homes of sandboxed children: HOMES/OWNER/NAME, where NAME is the service's and OWNER is
 *
 *     user-ID, client-ID   a user or a machine client
 *     shared               everybody, under "isolation": "shared"
 *     warm-up              nobody. The others start as copies of this one, with its downloads
 *
 * A child can write only inside its own, so it can replace no part of that path.
 */
#pragma once

#include "core/policy/policy.h"
#include "mcp/backend/sandbox/request.h"
#include "store/store.h"

/* HOMES, for a service with no runAs. NULL if `data_directory` is. */
const char *homes_in(struct arena *arena, const char *data_directory);

/* Adds the home to the request. `principal` is NULL for a warm-up and a shared child. */
void homes_choose(struct arena *arena, struct sandbox_request *request, const char *data_directory,
                  const struct backend_settings *settings, const struct principal *principal);

/* For the keeper, since it blocks: makes the home if it is missing. Its resolved path, or NULL. */
const char *homes_prepare(struct arena *arena, const struct sandbox_request *request,
                          struct error *error);

/*
 * Removes the homes of users and clients that `store` no longer has, or with no store, all homes.
 * Those under runAs are found only with a `policy`. Blocks.
 */
void homes_sweep(const char *data_directory, const struct policy *policy, struct store *store);
