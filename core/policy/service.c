#include "core/policy/service.h"

#include "core/base/encoding.h"
#include "core/crypto/digest.h"
#include "core/policy/scope.h"

#include <fnmatch.h>
#include <string.h>

char *user_text_expand(struct arena *arena, struct user_text text, const char *user_name)
{
    return text.parts.count ? strings_join(arena, text.parts, user_name) : NULL;
}

char *user_pair_expand(struct arena *arena, const struct backend_settings *settings,
                       const struct user_pair *pair, const char *user_name,
                       const char *const *secrets)
{
    const struct connection_settings *connection = &settings->connection;
    char *text = user_text_expand(arena, pair->value, user_name);
    for (const struct secret_use *use = pair->secrets; use; use = use->next) {
        const struct secret_setting *secret = connection_secret_named(connection, use->name);
        const char *value = secrets && secret ? secrets[secret - connection->secrets] : "";
        text = arena_format(arena, "%s%s%s", text, value,
                            user_text_expand(arena, use->after, user_name));
    }
    return text;
}

static void append_terminated(struct buffer *out, const char *text)
{
    buffer_append(out, (struct slice){text, strlen(text) + 1});
}

char *service_binding(struct arena *arena, const char *name, const char *url,
                      struct strings identity)
{
    struct buffer parts = {0};
    append_terminated(&parts, name);
    append_terminated(&parts, url);
    for (size_t i = 0; i < identity.count; i++)
        append_terminated(&parts, identity.items[i]);
    struct digest digest = digest_of(buffer_slice(&parts));
    buffer_wipe(&parts);
    return base64url_text(arena, digest_slice(&digest));
}

static bool may_use(const struct service *service, const struct principal *principal)
{
    bool is_notes = service->backend.kind == BACKEND_NOTES;
    if (!principal->user_id)
        return !service->backend.needs_user;
    if (service->restricted)
        return principal_is_listed(principal, service->allow);
    return is_notes || principal->admin;
}

static bool may_hold(const struct service *service, size_t index, const struct principal *principal)
{
    const struct scope *scope = &service->scopes[index];
    if (!principal->user_id)
        return true;
    if (scope->restricted)
        return principal_is_listed(principal, scope->allow);
    return ((scope_set)1 << index & (SCOPE_READ | SCOPE_WRITE)) || principal->admin;
}

/* Each member decides on its own scopes. A bundle's own `allow` can only keep people out. */
static scope_set allowed_in_bundle(const struct service *bundle, const struct principal *principal)
{
    if (bundle->restricted && principal->user_id && !principal_is_listed(principal, bundle->allow))
        return 0;
    scope_set allowed = 0;
    for (size_t i = 0; i < bundle->member_count; i++) {
        const struct bundle_member *member = &bundle->members[i];
        allowed |= scope_in_bundle(member, service_scopes_allowed(member->service, principal));
    }
    return allowed;
}

scope_set service_scopes_allowed(const struct service *service, const struct principal *principal)
{
    if (service->members)
        return allowed_in_bundle(service, principal);
    if (!may_use(service, principal))
        return 0;
    scope_set allowed = 0;
    for (size_t i = 0; i < service->scope_count; i++)
        if (may_hold(service, i, principal))
            allowed |= (scope_set)1 << i;
    /* Every scope implies read, so whoever may not read may hold none. */
    return allowed & SCOPE_READ ? allowed : 0;
}

scope_set service_scopes_held(const struct service *service, const struct principal *principal,
                              const char *granted)
{
    return scope_with_implied(service, scope_parse(service, granted)) &
           service_scopes_allowed(service, principal);
}

const struct bundle_member *service_member_named(const struct service *bundle, const char *name)
{
    /* On the path of a call, `name` is the member's own string. */
    for (size_t i = 0; i < bundle->member_count; i++)
        if (bundle->members[i].service->name == name)
            return &bundle->members[i];
    for (size_t i = 0; name && i < bundle->member_count; i++)
        if (text_equal(bundle->members[i].service->name, name))
            return &bundle->members[i];
    return NULL;
}

bool service_is_unconfined_for_many(const struct service *service)
{
    struct strings allow = service->allow;
    return service->backend.kind == BACKEND_STDIO && !service->backend.sandbox.enabled &&
           (allow.count > 1 || (allow.count == 1 && strchr("*@", allow.items[0][0])));
}

static bool any_glob_matches(struct strings globs, const char *tool)
{
    for (size_t i = 0; i < globs.count; i++)
        if (fnmatch(globs.items[i], tool, 0) == 0)
            return true;
    return false;
}

bool service_offers_tool(const struct service *service, const char *tool)
{
    return (!service->only_included_tools || any_glob_matches(service->include_tools, tool)) &&
           !any_glob_matches(service->exclude_tools, tool);
}

scope_set service_tool_scopes(const struct service *service, const char *tool, bool read_only)
{
    scope_set needed = 0;
    for (size_t i = 0; i < service->tool_rule_count; i++)
        if (fnmatch(service->tool_rules[i].glob, tool, 0) == 0)
            needed |= service->tool_rules[i].scopes;
    if (needed)
        return needed;
    return read_only ? SCOPE_READ : SCOPE_WRITE;
}
