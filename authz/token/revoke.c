/* Token revocation (RFC 7009). One look-up finds either kind, so token_type_hint is not read. */
#include "authz/client/client_request.h"
#include "authz/endpoints.h"
#include "authz/refresh_token.h"

static struct oauth_error revoke_token(const struct client_request *request)
{
    const char *token = form_value(&request->form, "token");
    if (!token)
        return invalid_request("token is missing");
    struct token_hashes hashes =
        refresh_token_hashes(request->authz->sealer, request->arena, token);
    enum store_result result =
        store_revoke_for_client(request->authz->store, &hashes, request->client.id);
    if (store_is_unavailable(result))
        return oauth_store_unavailable();
    if (result == STORE_CONFLICT)
        return invalid_grant("the token was issued to another client");
    /* §2.2: an unknown token is as good as revoked. */
    http_send_json(request->response, 200, arena_json(request->arena, json_object()));
    return OAUTH_OK;
}

void revoke_endpoint(void *context, const struct http_request *request,
                     struct http_response *response)
{
    static const struct client_endpoint endpoint = {.handle = revoke_token,
                                                    .refusal = "revocation.refused"};
    client_request_serve(context, request, response, &endpoint);
}
