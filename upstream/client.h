/* Which client postern is at an upstream's authorization server: MCP, Client Registration. */
#pragma once

#include "upstream/discovery.h"
#include "upstream/login.h"

/* What /oauth-client.json serves. */
json_t *upstream_client_document(struct arena *arena, const struct policy *policy);

enum client_source {
    CLIENT_NONE, /* the server offers no way to become one */
    CLIENT_GIVEN,
    CLIENT_OF_DOCUMENT,
    CLIENT_BY_REGISTRATION,
};

enum client_source upstream_client_source(const struct upstream_context *context,
                                          const struct discovery *discovery);

/* What to tell of CLIENT_NONE. */
const char *upstream_client_missing(const struct upstream_context *context);

/* Finds the only authorization server that the given client may be shown to, or NULL for any. */
const char *upstream_client_issuer(const struct upstream_context *context, const char **issuer);

/*
 * Gives a stored login the client's present secret, so that replacing it costs nobody their login.
 * A login at a former server keeps its own, since a client there may have had the same name.
 */
void upstream_client_update(const struct upstream_context *context, struct upstream_login *login);

/*
 * Sets the client of `login`, which has all else that an attempt needs, and registers if need be.
 * With `is_in_doubt`, a stored registration is checked with the server first.
 */
const char *upstream_client_choose(struct upstream_context *context,
                                   const struct discovery *discovery, bool is_in_doubt,
                                   struct upstream_login *login);

/* After the server has refused the client. Does nothing unless postern registered it. */
void upstream_client_forget(const struct upstream_context *context,
                            const struct upstream_client *client);
