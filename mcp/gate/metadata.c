#include "mcp/gate/metadata.h"

#include "core/crypto/jws_algorithm.h"
#include "core/policy/scope.h"
#include "mcp/gate/gate.h"

#include <string.h>

static const struct service *only_service(const struct policy *policy)
{
    const struct service *only = NULL;
    for (size_t i = 0; i < policy->service_count; i++) {
        if (!policy->services[i].path)
            continue;
        if (only)
            return NULL;
        only = &policy->services[i];
    }
    return only;
}

/* Older clients look at the root, which departs from RFC 9728 §3.3 and can name one service. */
static const struct service *service_described(const struct http_request *request)
{
    const char *path = request->path + strlen(METADATA_PATH);
    if (text_equal(path, "") || text_equal(path, "/"))
        return only_service(request->policy);
    return policy_service_at(request->policy, path);
}

/* A client may ask for all of scopes_supported, so it holds the initial scopes and no more. */
static json_t *supported_scopes(struct arena *arena, const struct service *service)
{
    struct strings names =
        strings_split(arena, scope_names(arena, service, service->initial_scopes));
    json_t *scopes = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(scopes, json_string(names.items[i]));
    return scopes;
}

static void metadata_endpoint(void *context, const struct http_request *request,
                              struct http_response *response)
{
    (void)context;
    const struct service *service = service_described(request);
    if (!service) {
        http_send_error(response, 404, "not_found",
                        "no such service; append the path of its URL to " METADATA_PATH);
        return;
    }
    json_t *document =
        json_pack("{s:s+, s:s, s:[s], s:[s], s:o}", "resource", request->base_url, service->path,
                  "resource_name", service->name, "authorization_servers", request->policy->issuer,
                  "bearer_methods_supported", "header", "scopes_supported",
                  supported_scopes(request->arena, service));
    json_object_set_new(document, "dpop_signing_alg_values_supported", jws_algorithm_names());
    if (service->require_dpop)
        json_object_set_new(document, "dpop_bound_access_tokens_required", json_true());
    http_send_json(response, 200, arena_json(request->arena, document));
}

struct route_table gate_metadata_routes(void)
{
    static const struct route routes[] = {
        {METADATA_PATH, HTTP_GET, LANE_LOOP, EXPOSE_PUBLIC, metadata_endpoint},
        {METADATA_PATH "/", HTTP_GET, LANE_LOOP, EXPOSE_PUBLIC, metadata_endpoint},
    };
    return (struct route_table){routes, COUNT_OF(routes), NULL, NULL};
}
