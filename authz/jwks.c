/* The keys that verify our access tokens (RFC 7517 §5). */
#include "authz/endpoints.h"
#include "authz/oauth_error.h"
#include "store/oauth/signing_keys.h"

/* The key that signs, and each older one until the last token that it signed has expired. */
void jwks_endpoint(void *context, const struct http_request *request,
                   struct http_response *response)
{
    struct authz *authz = context;
    struct public_keys keys = keyring_public_keys(authz->keyring, request->arena);
    json_t *published = arena_json(request->arena, json_pack("[O]", keys.items[0].jwk));
    for (size_t i = 1; i < keys.count; i++) {
        int64_t needed_until;
        if (store_key_needed_until(authz->store, keys.items[i].id, &needed_until) != STORE_OK) {
            oauth_send_error(response, oauth_store_unavailable());
            return;
        }
        if (needed_until > clock_seconds(authz->clock))
            json_array_append(published, keys.items[i].jwk);
    }
    http_send_json(response, 200, arena_json(request->arena, json_pack("{sO}", "keys", published)));
}
