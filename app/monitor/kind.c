#include "app/monitor/kind.h"

static const struct {
    const char *prefix; /* of a route's path */
    enum request_kind kind;
} route_kinds[] = {
    {"/token", KIND_TOKEN},         {"/introspect", KIND_INTROSPECT},
    {"/revoke", KIND_REVOKE},       {"/.well-known/", KIND_DISCOVERY},
    {"/jwks.json", KIND_DISCOVERY}, {"/register", KIND_REGISTER},
    {"/authorize", KIND_AUTHORIZE}, {"/consent", KIND_AUTHORIZE},
    {"/login", KIND_SIGN_IN},       {"/sso", KIND_SIGN_IN},
    {"/device", KIND_AUTHORIZE},    {"/par", KIND_AUTHORIZE},
};

enum request_kind request_kind_of(const struct http_answer *answer)
{
    const struct route *route = answer->route;
    if (!route)
        return policy_service_at(answer->request->policy, answer->request->path) ? KIND_MCP
                                                                                 : KIND_OTHER;
    for (size_t i = 0; i < COUNT_OF(route_kinds); i++)
        if (slice_starts_with(slice_of(route->path), route_kinds[i].prefix))
            return route_kinds[i].kind;
    return route->exposure == EXPOSE_PROBE ? KIND_PROBE : KIND_PAGE;
}

const char *request_kind_name(enum request_kind kind)
{
    static const char *const names[KIND_COUNT] = {
        [KIND_MCP] = "mcp",           [KIND_DISCOVERY] = "discovery",
        [KIND_REGISTER] = "register", [KIND_AUTHORIZE] = "authorize",
        [KIND_SIGN_IN] = "sign_in",   [KIND_TOKEN] = "token",
        [KIND_REVOKE] = "revoke",     [KIND_INTROSPECT] = "introspect",
        [KIND_PROBE] = "probe",       [KIND_PAGE] = "page",
        [KIND_OTHER] = "other",
    };
    return names[kind];
}
