/* RFC 8628 §3.1 and §3.2. */
#include "authz/client/client_request.h"
#include "authz/device/device.h"
#include "authz/device/user_code.h"
#include "authz/requested_service.h"
#include "core/crypto/random.h"
#include "store/oauth/devices.h"

#include <string.h>

/* It is stored, and then travels in URLs. */
#define SCOPE_BYTES_MAX 4096

#define USER_CODE_TRIES 3

static void send_codes(const struct client_request *request, const char *device_code,
                       const char *user_code)
{
    const char *uri = arena_format(request->arena, "%s/device", request->policy->issuer);
    json_t *body = json_pack("{ss ss ss ss++ si si}", "device_code", device_code, "user_code",
                             user_code, "verification_uri", uri, "verification_uri_complete", uri,
                             "?user_code=", user_code, "expires_in", DEVICE_SECONDS, "interval",
                             DEVICE_INTERVAL_SECONDS);
    http_send_json(request->response, 200, arena_json(request->arena, body));
}

static struct oauth_error issue_codes(const struct client_request *request,
                                      const struct service *service, const char *scope)
{
    struct arena *arena = request->arena;
    const char *device_code = random_secret(arena, "postern_device_");
    struct new_device_request added = {
        .request.id = random_id(arena, ""),
        .request.client_id = request->client.id,
        .request.service = service ? service->name : NULL,
        .request.binding = service ? service->binding : NULL,
        .request.scope = scope,
        .request.address = address_text(arena, &request->http->peer),
        .request.expires_at = request->now + DEVICE_SECONDS,
        .hash = digest_of(slice_of(device_code)),
        .network = address_network(arena, &request->http->peer),
        .limit = request->policy->limits.device_requests,
    };
    const char *user_code = NULL;
    enum store_result result = STORE_CONFLICT;
    for (int i = 0; i < USER_CODE_TRIES && result == STORE_CONFLICT; i++) {
        user_code = user_code_new(arena);
        added.user_code_mac = user_code_mac(request->authz->sealer, user_code);
        result = store_add_device_request(request->authz->store, &added);
    }
    if (result != STORE_OK)
        return oauth_store_unavailable();
    send_codes(request, device_code, user_code);
    return OAUTH_OK;
}

static struct oauth_error authorize_device(const struct client_request *request)
{
    const char *scope = form_value(&request->form, "scope");
    struct strings resources = form_values(request->arena, &request->form, "resource");
    const struct service *service = NULL;
    struct oauth_error error = client_check_device_grant(request->policy, &request->client);
    if (!error.code && scope && strlen(scope) > SCOPE_BYTES_MAX)
        error = invalid_scope("scope is longer than 4096 bytes");
    if (!error.code)
        error = requested_service(request->arena, request->policy, resources, scope, &service);
    return error.code ? error : issue_codes(request, service, scope);
}

void device_authorization_endpoint(void *context, const struct http_request *request,
                                   struct http_response *response)
{
    static const struct client_endpoint endpoint = {

        .handle = authorize_device,
        .refusal = "authorization.refused",
        .begins_login = true,
    };
    client_request_serve(context, request, response, &endpoint);
}
