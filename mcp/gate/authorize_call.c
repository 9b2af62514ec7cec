#include "mcp/gate/authorize_call.h"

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

scope_set required_scopes(const struct service *service, const struct requirement *requirement)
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

enum permission authorize_call(const struct auth_context *auth,
                               const struct requirement *requirement)
{
    if (requirement->tool && !tool_is_offered(auth->service, requirement))
        return PERMISSION_DENIED;
    scope_set scopes = required_scopes(auth->service, requirement);
    if (scope_covers(auth->held, scopes))
        return PERMISSION_GRANTED;
    return scope_covers(auth->allowed, scopes) ? PERMISSION_STEP_UP : PERMISSION_DENIED;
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
    return authorize_if_listed(auth, requirement, false) == PERMISSION_STEP_UP ||
           authorize_if_listed(auth, requirement, true) == PERMISSION_STEP_UP;
}

bool authorize_listing(const struct auth_context *auth, const struct catalogue_tool *tool)
{
    struct requirement requirement = {.tool = tool->name};
    requirement.unconnected = slice_equal(tool->definition, SLICE(CONNECT_TOOL_DEFINITION));
    return tool->name &&
           authorize_if_listed(auth, &requirement, tool->read_only) != PERMISSION_DENIED;
}
