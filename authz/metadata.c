/* Authorization server metadata (RFC 8414). All of it follows from the policy, none from Host. */
#include "authz/client/registration_policy.h"
#include "authz/endpoints.h"
#include "authz/token/token.h"
#include "core/crypto/jws_algorithm.h"

#include <string.h>

static const struct endpoint {
    const char *member;
    const char *path;
    enum {
        NO_CLIENTS,
        ANY_CLIENT,
        CONFIDENTIAL_CLIENTS
    } authenticates;
} endpoints[] = {
    {"authorization_endpoint", "/authorize", NO_CLIENTS},
    {"token_endpoint", "/token", ANY_CLIENT},
    {"registration_endpoint", "/register", NO_CLIENTS},
    {"revocation_endpoint", "/revoke", ANY_CLIENT},
    {"introspection_endpoint", "/introspect", CONFIDENTIAL_CLIENTS},
    {"device_authorization_endpoint", "/device_authorization", NO_CLIENTS}, /* as at /token */
    {"pushed_authorization_request_endpoint", "/par", NO_CLIENTS},
    {"jwks_uri", "/jwks.json", NO_CLIENTS},
};

static void add_endpoint(struct arena *arena, const char *issuer, const struct endpoint *endpoint,
                         json_t *metadata)
{
    json_object_set_new(metadata, endpoint->member, json_pack("s+", issuer, endpoint->path));
    if (endpoint->authenticates == NO_CLIENTS)
        return;
    /* "none" comes first, for the clients that take the first. */
    json_object_set_new(metadata,
                        arena_format(arena, "%s_auth_methods_supported", endpoint->member),
                        json_pack("[s*sss]", endpoint->authenticates == ANY_CLIENT ? "none" : NULL,
                                  "client_secret_basic", "client_secret_post", "private_key_jwt"));
    json_object_set_new(
        metadata, arena_format(arena, "%s_auth_signing_alg_values_supported", endpoint->member),
        jws_algorithm_names());
}

static json_t *scopes_supported(const struct policy *policy)
{
    json_t *scopes = json_array();
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        for (size_t k = 0; !service->members && k < service->scope_count; k++)
            json_array_append_new(scopes, json_string(service->scopes[k].name));
    }
    return scopes;
}

static json_t *describe(struct arena *arena, const struct policy *policy)
{
    json_t *metadata = arena_json(arena, json_pack("{ss}", "issuer", policy->issuer));
    for (size_t i = 0; i < COUNT_OF(endpoints); i++)
        add_endpoint(arena, policy->issuer, &endpoints[i], metadata);
    if (policy->registration.mode == REGISTRATION_CLOSED)
        json_object_del(metadata, "registration_endpoint");
    json_object_set_new(metadata, "scopes_supported", scopes_supported(policy));
    json_object_set_new(metadata, "response_types_supported", json_pack("[s]", "code"));
    json_object_set_new(metadata, "response_modes_supported", json_pack("[s]", "query"));
    json_object_set_new(metadata, "grant_types_supported", token_grant_types());
    if (policy->sso.id_jag)
        json_object_set_new(metadata, "authorization_grant_profiles_supported",
                            json_pack("[s]", "urn:ietf:params:oauth:grant-profile:id-jag"));
    json_object_set_new(metadata, "code_challenge_methods_supported", json_pack("[s]", "S256"));
    json_object_set_new(metadata, "dpop_signing_alg_values_supported", jws_algorithm_names());
    if (policy->iss_parameter)
        json_object_set_new(metadata, "authorization_response_iss_parameter_supported",
                            json_true());
    if (registration_policy_advertises_documents(policy))
        json_object_set_new(metadata, "client_id_metadata_document_supported", json_true());
    return metadata;
}

/* Some clients take the service's URL for the issuer, and so append its path. */
void metadata_endpoint(void *context, const struct http_request *request,
                       struct http_response *response)
{
    (void)context;
    const char *suffix = request->path + strlen(METADATA_PATH);
    if (strlen(suffix) > 1 && !policy_service_at(request->policy, suffix))
        http_send_error(response, 404, "not_found", "no service has this path");
    else
        http_send_json(response, 200, describe(request->arena, request->policy));
}
