/* RFC 8628 §3.4 and §3.5. */
#include "authz/client/client_proof.h"
#include "authz/device/device.h"
#include "authz/token/token.h"
#include "store/oauth/devices.h"

#include <stdlib.h>

/* Two polls that left on time may arrive closer together. */
#define POLL_LEEWAY_MS 1000

/* Waiting is no refusal, so it is not audited. A poll that comes too soon is not noted. */
static struct oauth_error keep_waiting(const struct client_request *request,
                                       const struct device_request *device)
{
    int64_t since_ms = clock_milliseconds(request->authz->clock) - device->polled_at_ms;
    if (llabs(since_ms) < DEVICE_INTERVAL_SECONDS * 1000 - POLL_LEEWAY_MS)
        http_send_error(request->response, 400, "slow_down",
                        "polls come too often; add 5 seconds to the interval");
    else if (store_note_device_poll(request->authz->store, device->id) == STORE_OK)
        http_send_error(request->response, 400, "authorization_pending",
                        "the user has yet to answer");
    else
        return oauth_store_unavailable();
    client_proof_discard(request);
    return OAUTH_OK;
}

static struct oauth_error redeem(const struct client_request *request, const struct digest *hash)
{
    struct stored_code code;
    enum store_result found = store_find_code(request->authz->store, request->arena, hash, &code);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("the device's approval was revoked");
    return token_redeem_code(request, hash, &code.grant, "the device code");
}

struct oauth_error grant_device_code(const struct client_request *request)
{
    const char *presented = form_value(&request->form, "device_code");
    struct oauth_error error = client_check_device_grant(request->policy, &request->client);
    if (error.code)
        return error;
    if (!presented)
        return invalid_request("device_code is missing");
    struct digest hash = digest_of(slice_of(presented));
    struct device_request device;
    enum store_result found =
        store_find_device_request(request->authz->store, request->arena, NULL, &hash, &device);
    if (store_is_unavailable(found))
        return oauth_store_unavailable();
    if (found != STORE_OK)
        return invalid_grant("the device code is unknown, or expired long ago");
    if (!text_equal(device.client_id, request->client.id))
        return invalid_grant("the device code was issued to another client");
    if (device.expires_at <= request->now)
        return (struct oauth_error){"expired_token", "the device code has expired", 400};
    if (!device.answered_by)
        return keep_waiting(request, &device);
    if (!device.allowed)
        return (struct oauth_error){"access_denied", "the user denied the request", 400};
    return redeem(request, &hash);
}
