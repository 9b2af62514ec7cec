/*
 * The Identity Assertion JWT Authorization Grant (draft-ietf-oauth-identity-assertion-authz-grant),
 * which is MCP's enterprise-managed authorization. By it the single sign-on provider lets a client
 * act for a person, who is not asked here.
 */
#pragma once

#include "authz/client/assertion.h"
#include "store/accounts/users.h"

/*
 * Brings the provider's keys up to date, if the request has an ID-JAG that needs it. This comes
 * before the client is authenticated, since it may move the request to LANE_OUTBOUND.
 */
struct oauth_error id_jag_fetch_keys(const struct client_request *request);

/* Whether the provider issued it for this server and this client. Never fetches. */
struct oauth_error id_jag_verify(const struct client_request *request,
                                 const struct foreign_jwt *jwt);

/* Applies the `sso` rules to a verified ID-JAG, spends it, and finds or creates the account. */
struct oauth_error id_jag_admit(const struct client_request *request, const struct foreign_jwt *jwt,
                                struct user *user);
