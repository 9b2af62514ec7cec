#include "mcp/gate/authorize_call.h"

#include "core/policy/bundled_name.h"
#include "core/policy/scope.h"

struct slice requirement_read_catalogue(struct requirement *requirement,
                                        const struct catalogue *catalogue)
{
    const struct catalogue_tool *tool = catalogue_find_tool(catalogue, requirement->tool);
    requirement->listed = tool != NULL;
    requirement->read_only = tool && tool->read_only;
    requirement->unconnected = catalogue->unconnected;
    return tool ? tool->definition : SLICE_ABSENT;
}

static scope_set scopes_of(const struct service *service, const struct requirement *requirement)
{
    if (requirement->unconnected)
        return SCOPE_READ;
    return requirement->tool
               ? service_tool_scopes(service, requirement->tool, requirement->read_only)
               : requirement->scopes;
}

/*
 * A backend may answer to names that it does not list, such as another case of an excluded tool's.
 * So if the configuration has rules for single tools, only listed names get through.
 */
static bool tool_is_offered(const struct service *service, const struct requirement *requirement)
{
    if (requirement->unconnected)
        return true;
    bool has_rules = service->exclude_tools.count > 0 || service->tool_rule_count > 0;
    return service_offers_tool(service, requirement->tool) && (requirement->listed || !has_rules);
}

static enum permission authorize_scopes(const struct auth_context *auth, scope_set scopes)
{
    if (scope_covers(auth->held, scopes))
        return PERMISSION_GRANTED;
    return scope_covers(auth->allowed, scopes) ? PERMISSION_STEP_UP : PERMISSION_DENIED;
}

/* As tool_is_offered(), by the bundle's own rules. */
static bool bundle_offers(const struct service *bundle, const struct bundle_member *member,
                          const struct requirement *requirement)
{
    return requirement->unconnected || (bundle_offers_tool(bundle, member, requirement->tool) &&
                                        (requirement->listed || bundle->exclude_tools.count == 0));
}

/* A member of which the token holds no scope was not asked for its tools. So read comes first. */
static scope_set scopes_in_bundle(const struct auth_context *auth,
                                  const struct bundle_member *member,
                                  const struct requirement *requirement)
{
    return scope_in_bundle(member, scope_in_member(member, auth->held)
                                       ? scopes_of(member->service, requirement)
                                       : SCOPE_READ);
}

scope_set required_scopes(const struct auth_context *auth, const struct requirement *requirement)
{
    const struct bundle_member *member = service_member_named(auth->service, requirement->member);
    return member ? scopes_in_bundle(auth, member, requirement)
                  : scopes_of(auth->service, requirement);
}

/*
 * A request with no member is for the bundle itself, which only reads, and only from members of
 * which the caller holds a scope.
 */
static enum permission authorize_in_bundle(const struct auth_context *auth,
                                           const struct requirement *requirement)
{
    const struct bundle_member *member = service_member_named(auth->service, requirement->member);
    if (!member)
        return requirement->member || requirement->tool ? PERMISSION_DENIED : PERMISSION_GRANTED;
    struct requirement own = *requirement;
    own.listed |= !scope_in_member(member, auth->held);
    if (own.tool &&
        !(tool_is_offered(member->service, &own) && bundle_offers(auth->service, member, &own)))
        return PERMISSION_DENIED;
    return authorize_scopes(auth, scopes_in_bundle(auth, member, requirement));
}

enum permission authorize_call(const struct auth_context *auth,
                               const struct requirement *requirement)
{
    if (auth->service->members)
        return authorize_in_bundle(auth, requirement);
    if (requirement->tool && !tool_is_offered(auth->service, requirement))
        return PERMISSION_DENIED;
    return authorize_scopes(auth, scopes_of(auth->service, requirement));
}

bool authorize_caller(const struct caller *caller, const struct requirement *requirement)
{
    const struct service *service = caller->service;
    scope_set held = scope_with_implied(service, scope_parse(service, caller->scope));
    struct auth_context auth = {.service = service, .held = held};
    return authorize_call(&auth, requirement) == PERMISSION_GRANTED;
}

bool authorization_needs_read_only(const struct call *call)
{
    struct requirement otherwise = call->requirement;
    otherwise.read_only = false;
    return call->requirement.read_only && !authorize_caller(&call->caller, &otherwise);
}

bool authorize_call_again(const struct call *call, const struct catalogue *catalogue)
{
    struct requirement now = call->requirement;
    requirement_read_catalogue(&now, catalogue);
    return authorize_caller(&call->caller, &now);
}

static enum permission authorize_if_listed(const struct auth_context *auth,
                                           const struct requirement *requirement, bool read_only)
{
    struct requirement assumed = *requirement;
    assumed.listed = true;
    assumed.read_only = read_only;
    return authorize_call(auth, &assumed);
}

bool authorization_may_need_step_up(const struct auth_context *auth,
                                    const struct requirement *requirement)
{
    /* The member's own name for the tool is not known yet, so any scope that is lacking counts. */
    if (auth->service->members && requirement->tool) {
        const char *rest;
        const struct bundle_member *member =
            bundled_name_member(auth->service, requirement->tool, &rest);
        scope_set lacking = auth->allowed & ~auth->held;
        return (member ? scope_in_member(member, lacking) : lacking) != 0;
    }
    return authorize_if_listed(auth, requirement, false) == PERMISSION_STEP_UP ||
           authorize_if_listed(auth, requirement, true) == PERMISSION_STEP_UP;
}

static bool is_connect_tool(const struct catalogue_tool *tool)
{
    return slice_equal(tool->definition, SLICE(CONNECT_TOOL_DEFINITION));
}

bool authorize_listing(const struct auth_context *auth, const struct catalogue_tool *tool)
{
    struct requirement requirement = {.tool = tool->name, .unconnected = is_connect_tool(tool)};
    return tool->name &&
           authorize_if_listed(auth, &requirement, tool->read_only) != PERMISSION_DENIED;
}

bool authorize_bundled_listing(const struct service *bundle, const struct caller *of_member,
                               const struct catalogue_tool *tool)
{
    const struct service *service = of_member->service;
    struct auth_context auth = {.service = service,
                                .allowed = service_scopes_allowed(service, &of_member->principal)};
    struct requirement requirement = {
        .tool = tool->name,
        .listed = true,
        .unconnected = is_connect_tool(tool),
    };
    return authorize_listing(&auth, tool) &&
           bundle_offers(bundle, service_member_named(bundle, service->name), &requirement);
}
