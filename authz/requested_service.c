#include "authz/requested_service.h"

#include "core/policy/scope.h"

/* The only service there is, or the only one whose scopes are named; otherwise NULL. */
static const struct service *implied_service(const struct policy *policy, const char *scope)
{
    const struct service *named = NULL;
    for (size_t i = 0; i < policy->service_count; i++) {
        if (policy->service_count > 1 && !scope_parse(&policy->services[i], scope))
            continue;
        if (named)
            return NULL;
        named = &policy->services[i];
    }
    return named;
}

/* Some clients send our origin, which names no service. */
struct oauth_error requested_service(struct arena *arena, const struct policy *policy,
                                     struct strings resources, const char *scope,
                                     const struct service **service)
{
    *service = NULL;
    for (size_t i = 0; i < resources.count; i++) {
        const char *resource = resources.items[i];
        const struct service *named = policy_service_for_resource(policy, resource);
        if (!named && policy_is_own_origin(policy, resource))
            continue;
        if (!named)
            return invalid_target(arena_format(
                arena, "resource \"%.200s\" is not a service of this server", resource));
        if (*service && *service != named)
            return invalid_target("resource names two services; ask for one at a time");
        *service = named;
    }
    if (!*service)
        *service = implied_service(policy, scope);
    return OAUTH_OK;
}
