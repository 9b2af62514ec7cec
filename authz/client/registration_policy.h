/*
 * Which clients may register themselves. The registration policy covers a metadata document as it
 * does /register, or publishing one would be a way around it. A document is exempt only if the
 * operator pinned it or named its host.
 */
#pragma once

#include "authz/oauth_error.h"

/* Drops from `effective` the redirect URIs that the policy bars. An error if none is left. */
struct oauth_error registration_policy_apply(struct arena *arena, const struct policy *policy,
                                             json_t *effective);

/* Likewise, for a document that was fetched from `host`. */
struct oauth_error registration_policy_apply_to_document(struct arena *arena,
                                                         const struct policy *policy,
                                                         const char *host, json_t *effective);

/* Whether cimd.allowHosts and cimd.denyHosts let clients of this host in. */
bool registration_policy_allows_host(const struct policy *policy, const char *host);

/* Whether a document from this host may start an authorization. */
bool registration_policy_allows_fetch(const struct policy *policy, const char *host);

/* A client that is told of metadata documents will not fall back to registering. */
bool registration_policy_advertises_documents(const struct policy *policy);
