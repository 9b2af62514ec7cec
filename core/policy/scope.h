/* A service's scopes, between their names (RFC 6749 §3.3) and sets. */
#pragma once

#include "core/policy/service.h"

/* The set that holds just this scope, or none if the service has no such scope. */
scope_set scope_find(const struct service *service, struct slice name);

/* The service's scopes among the space-separated `names`, which may be NULL. */
scope_set scope_parse(const struct service *service, const char *names);

/* Space-separated, in the service's order. */
char *scope_names(struct arena *arena, const struct service *service, scope_set scopes);

/* Every scope implies read, and nothing else. */
scope_set scope_with_implied(scope_set scopes);

bool scope_covers(scope_set held, scope_set needed);

/* The same for names, which keep their meaning when a reload reorders the scopes. */
bool scope_names_cover(const struct service *service, const char *held, const char *needed);
