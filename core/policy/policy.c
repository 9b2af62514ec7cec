#include "core/policy/policy.h"

#include "core/base/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct policy *policy_new(void)
{
    struct policy *policy = memory_new(sizeof *policy);
    policy->iss_parameter = true;
    policy->tokens = (struct token_settings){
        .access_seconds = 3600,
        .refresh_idle_seconds = INT64_C(90) * 24 * 3600,
        .refresh_grace_seconds = 60,
    };
    policy->cimd.enabled = true;
    policy->limits = limits_default();
    policy->shutdown_seconds = 10;
    policy->references = 1;
    return policy;
}

/* The count is the one member that changes, hence the casts. */
const struct policy *policy_retain(const struct policy *policy)
{
    assert(policy->references > 0);
    ((struct policy *)policy)->references++;
    return policy;
}

void policy_release(const struct policy *policy)
{
    assert(!policy || policy->references > 0);
    struct policy *owned = (struct policy *)policy;
    if (!owned || --owned->references > 0)
        return;
    arena_free(&owned->arena);
    free(owned);
}

const struct service *policy_service_named(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (text_equal(policy->services[i].name, name))
            return &policy->services[i];
    return NULL;
}

static struct slice without_trailing_slash(const char *path)
{
    struct slice slice = slice_of(path);
    return slice_ends_with(slice, "/") ? slice_first(slice, slice.length - 1) : slice;
}

const struct service *policy_service_at(const struct policy *policy, const char *path)
{
    struct slice wanted = without_trailing_slash(path);
    for (size_t i = 0; i < policy->service_count; i++)
        if (policy->services[i].path && slice_is(wanted, policy->services[i].path))
            return &policy->services[i];
    return NULL;
}

/* A query is ignored, as the router ignores it: clients copy the URL that the user typed. */
bool service_is_resource(const struct service *service, const char *uri)
{
    struct arena arena = {0};
    struct url url;
    struct url own;
    bool same = url_parse(&arena, uri, &url) && !url.has_fragment && !url.has_userinfo &&
                url_parse(&arena, service->url, &own) && url_same_server(&url, &own) &&
                slice_equal(without_trailing_slash(url.path), without_trailing_slash(own.path));
    arena_free(&arena);
    return same;
}

const struct service *policy_service_for_resource(const struct policy *policy, const char *uri)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (service_is_resource(&policy->services[i], uri))
            return &policy->services[i];
    return NULL;
}

bool policy_host_is_listed(struct strings hosts, const char *host)
{
    /* "example.com." is example.com, and must not slip past a deny list. */
    struct slice name = slice_of(host);
    while (slice_ends_with(name, "."))
        name.length--;
    for (size_t i = 0; i < hosts.count; i++) {
        const char *entry = hosts.items[i];
        bool is_wildcard = slice_starts_with(slice_of(entry), "*.");
        if (is_wildcard ? slice_ends_with(name, entry + 1) : slice_is(name, entry))
            return true;
    }
    return false;
}

bool policy_is_own_origin(const struct policy *policy, const char *text)
{
    struct arena arena = {0};
    struct url url;
    bool is_own = url_parse(&arena, text, &url) && url_is_origin(&url) &&
                  url_same_server(&url, &policy->public_url);
    arena_free(&arena);
    return is_own;
}

bool policy_requires_factor(const struct policy *policy, bool is_admin)
{
    return policy->second_factor == SECOND_FACTOR_EVERYONE ||
           (policy->second_factor == SECOND_FACTOR_ADMINS && is_admin);
}

bool policy_has_upstream_logins(const struct policy *policy)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (policy->services[i].backend.connection.oauth.enabled)
            return true;
    return false;
}
