/* Client authentication (OAuth 2.1 §2.4). */
#pragma once

#include "authz/client/client_request.h"

/*
 * Sets `request->client` once it is known who the client claims to be, even if the proof then
 * fails. May move the request to LANE_OUTBOUND, to fetch the client's keys.
 */
struct oauth_error client_authenticate(struct client_request *request);

/*
 * Whether the request has a machine client's secret. Sets `request->client`. Never writes to the
 * store or fetches.
 */
bool client_has_machine_secret(struct client_request *request);
