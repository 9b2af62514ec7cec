/* A service's scopes, between their names (RFC 6749 §3.3) and sets. */
#pragma once

#include "core/policy/service.h"

#define SCOPE_ALL (~(scope_set)0)

/* The set that holds just this scope, or none if the service has none such. `name` has no NUL. */
scope_set scope_find(const struct service *service, struct slice name);

/* The service's scopes among the space-separated `names`, which may be NULL. */
scope_set scope_parse(const struct service *service, const char *names);

/* Space-separated, in the service's order. */
char *scope_names(struct arena *arena, const struct service *service, scope_set scopes);

/* The service's read scope or its write scope. For a bundle, that of each member. */
scope_set scope_reads(const struct service *service);
scope_set scope_writes(const struct service *service);

/* Every scope implies its own service's read scope, and nothing else. */
scope_set scope_with_implied(const struct service *service, scope_set scopes);

/* `held` must have the scopes that it implies. */
bool scope_covers(scope_set held, scope_set needed);

/* The same for names, which keep their meaning when a reload reorders the scopes. */
bool scope_names_cover(const struct service *service, const char *held, const char *needed);

/* Every scope of each member that has one among `scopes`. None unless `service` is a bundle. */
scope_set scope_of_members(const struct service *service, scope_set scopes);

/* A member's part of its bundle's scopes, as a set of the member's own; and the reverse. */
scope_set scope_in_member(const struct bundle_member *member, scope_set of_bundle);
scope_set scope_in_bundle(const struct bundle_member *member, scope_set of_member);
