#include "mcp/gate/permission.h"

#include "core/policy/scope.h"

scope_set permission_scopes(const struct service *service, const struct need *need)
{
    return need->tool ? service_tool_scopes(service, need->tool, need->read_only) : need->scopes;
}

/*
 * A backend may answer to names that it does not list, such as another case of an excluded tool's.
 * So where the configuration singles tools out, only listed names get through.
 */
static bool tool_is_offered(const struct service *service, const struct need *need)
{
    bool singles_out = service->exclude_tools.count > 0 || service->tool_rule_count > 0;
    return service_offers_tool(service, need->tool) && (need->listed || !singles_out);
}

enum permission permission_of(const struct auth_context *auth, const struct need *need)
{
    if (need->tool && !tool_is_offered(auth->service, need))
        return PERMISSION_DENIED;
    scope_set scopes = permission_scopes(auth->service, need);
    if (scope_covers(auth->held, scopes))
        return PERMISSION_GRANTED;
    return scope_covers(auth->allowed, scopes) ? PERMISSION_STEP_UP : PERMISSION_DENIED;
}
