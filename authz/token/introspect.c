/* Token introspection (RFC 7662): what our own gate would say, for a server hosted elsewhere. */
#include "authz/endpoints.h"
#include "authz/token/access_token.h"
#include "core/policy/scope.h"
#include "store/oauth/access.h"

/* NULL if the token is not active. A token is never active to another service's server (§4). */
static json_t *describe(const struct client_request *request, const struct access *access)
{
    const struct principal *principal = &access->principal;
    const struct service *service =
        access_token_service(request->policy, access->service, access->binding);
    if (!service || service != client_service(request->policy, &request->client) ||
        access_has_expired(access, request->now))
        return NULL;
    scope_set held = service_scopes_held(service, principal, access->scope);
    if (!held || (service->require_dpop && !access->dpop_jkt))
        return NULL;
    /* RFC 9449 §6.2. The server that asks has the proof, and checks it. */
    json_t *confirmation = access->dpop_jkt ? json_pack("{ss}", "jkt", access->dpop_jkt) : NULL;
    const char *type = access->dpop_jkt ? "DPoP" : "Bearer";
    return json_pack("{sb ss ss ss ss ss* ss* ss sI so*}", "active", true, "token_type", type,
                     "iss", request->policy->issuer, "aud", service->url, "sub",
                     principal_subject(request->arena, principal), "username", principal->user_name,
                     "client_id", principal->client_id, "scope",
                     scope_names(request->arena, service, held), "exp",
                     (json_int_t)access->expires_at, "cnf", confirmation);
}

static struct oauth_error introspect(const struct client_request *request)
{
    if (!client_is_machine(&request->client))
        return invalid_client(
            "introspection is for clients made by `postern client add --service`");
    const char *token = form_value(&request->form, "token");
    if (!token)
        return invalid_request("token is missing");
    struct digest hash = digest_of(slice_of(token));
    struct access access;
    enum store_result found =
        store_find_access(request->authz->store, request->arena, &hash, &access);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();

    json_t *body = found == STORE_OK ? describe(request, &access) : NULL;
    if (body && access.last_used_at < request->now - 60)
        store_touch_grant_later(request->authz->store, access.grant_id);
    if (!body)
        body = json_pack("{sb}", "active", false);
    http_send_json(request->response, 200, arena_json(request->arena, body));
    return OAUTH_OK;
}

void introspect_endpoint(void *context, const struct http_request *request,
                         struct http_response *response)
{
    static const struct client_endpoint endpoint = {.handle = introspect,
                                                    .refusal = "introspection.refused"};
    client_request_serve(context, request, response, &endpoint);
}
