#include "authz/client/registration_policy.h"

#include "authz/client/client_metadata.h"
#include "authz/client/redirect_uri.h"

static bool redirect_is_listed(struct arena *arena, struct strings hosts, const char *uri)
{
    struct redirect_target target = redirect_uri_inspect(arena, uri);
    if (target.kind == REDIRECT_LOOPBACK && policy_host_is_listed(hosts, "localhost"))
        return true;
    return target.host && policy_host_is_listed(hosts, target.host);
}

/* False if that leaves the client no way to get a token. */
static bool drop_device_grant(json_t *effective)
{
    json_t *types = json_object_get(effective, "grant_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        if (text_equal(json_string_value(json_array_get(types, i)), DEVICE_CODE_GRANT))
            json_array_remove(types, i);
    }
    return json_array_size(json_object_get(effective, "redirect_uris")) > 0;
}

struct oauth_error registration_policy_apply(struct arena *arena, const struct policy *policy,
                                             json_t *effective)
{
    if (!policy->device_grant_for_all && !drop_device_grant(effective))
        return invalid_client_metadata(
            "grant_types must include authorization_code, since deviceGrant is not set to any");
    if (policy->registration.mode == REGISTRATION_OPEN)
        return OAUTH_OK;
    if (policy->registration.mode == REGISTRATION_CLOSED)
        return access_denied("registration is closed; ask the administrator for a client");

    struct strings uris = client_metadata_list(arena, effective, "redirect_uris");
    json_t *listed = arena_json(arena, json_array());
    for (size_t i = 0; i < uris.count; i++) {
        if (redirect_is_listed(arena, policy->registration.redirect_hosts, uris.items[i]))
            json_array_append_new(listed, json_string(uris.items[i]));
    }
    if (json_array_size(listed) == 0)
        return invalid_redirect_uri(
            arena_format(arena, "the host of %s is not among registration.redirectHosts",
                         uris.count ? uris.items[0] : "its redirect URI"));
    json_object_set(effective, "redirect_uris", listed);
    return OAUTH_OK;
}

struct oauth_error registration_policy_apply_to_document(struct arena *arena,
                                                         const struct policy *policy,
                                                         const char *host, json_t *effective)
{
    if (policy_host_is_listed(policy->cimd.allow_hosts, host))
        return OAUTH_OK;
    return registration_policy_apply(arena, policy, effective);
}

bool registration_policy_allows_host(const struct policy *policy, const char *host)
{
    const struct cimd_settings *cimd = &policy->cimd;
    return !policy_host_is_listed(cimd->deny_hosts, host) &&
           (cimd->allow_hosts.count == 0 || policy_host_is_listed(cimd->allow_hosts, host));
}

static bool fetches_documents(const struct policy *policy)
{
    return policy->cimd.enabled &&
           (policy->registration.mode != REGISTRATION_CLOSED || policy->cimd.allow_hosts.count > 0);
}

bool registration_policy_allows_fetch(const struct policy *policy, const char *host)
{
    return fetches_documents(policy) && registration_policy_allows_host(policy, host);
}

bool registration_policy_advertises_documents(const struct policy *policy)
{
    return fetches_documents(policy) ||
           (policy->cimd.enabled && json_object_size(policy->cimd.pinned) > 0);
}
