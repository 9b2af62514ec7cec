/* From an upstream's URL to its authorization server: MCP, Authorization Server Discovery. */
#pragma once

#include "upstream/request.h"

struct discovery {
    const char *resource; /* RFC 8707 */
    const char *scope;    /* that the challenge names, or else the resource's metadata; or NULL */
    const char *scopes_supported; /* by the resource, or NULL */

    const char *issuer;
    const char *authorization_endpoint;
    const char *token_endpoint;
    const char *registration_endpoint; /* or NULL */
    const char *revocation_endpoint;   /* likewise */
    const json_t *metadata;            /* of the authorization server; NULL if it has none */
};

/* With an `issuer`, it is a problem if the upstream does not name that one. */
const char *upstream_discover(struct upstream_context *context, const char *issuer,
                              struct discovery *discovery);

/* Whether the array `name` of the authorization server's metadata has `word`. */
bool discovery_lists(const struct discovery *discovery, const char *name, const char *word);
bool discovery_says(const struct discovery *discovery, const char *name);
