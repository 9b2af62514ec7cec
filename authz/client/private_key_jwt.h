/* Client authentication by a signed assertion (RFC 7523 §2.2, §3). */
#pragma once

#include "authz/client/client_request.h"
#include "core/crypto/foreign_jwt.h"

#define PRIVATE_KEY_JWT_TYPE "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"

/*
 * Verifies the assertion as that of `request->client`, and records its jti as used. May move the
 * request to LANE_OUTBOUND.
 */
struct oauth_error private_key_jwt_check(const struct client_request *request,
                                         const struct foreign_jwt *assertion);
