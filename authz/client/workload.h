/*
 * A workload is a machine client with no secret. The assertion of its JWT bearer grant, a token
 * that its platform gave it, is also what authenticates it (RFC 7523 §3.1).
 */
#pragma once

#include "authz/client/client_request.h"

/* Sets `client_id` if the request is such a grant, to the client that its token is about. */
struct oauth_error workload_find_client(const struct client_request *request,
                                        const char **client_id);

/* For `request->client`. Sets `request->workload_token`. May move the request to LANE_OUTBOUND. */
struct oauth_error workload_authenticate(struct client_request *request);
