/*
 * The assertion of the JWT bearer grant (RFC 7523 §2.1 and §3), whose issuer an administrator
 * chose: that of a workload, or the single sign-on provider.
 */
#pragma once

#include "authz/client/client_request.h"
#include "core/crypto/foreign_jwt.h"

#define JWT_BEARER_GRANT "urn:ietf:params:oauth:grant-type:jwt-bearer"
#define ID_JAG_TYPE "oauth-id-jag+jwt"

bool assertion_is_expected(const struct client_request *request);
struct oauth_error assertion_read(const struct client_request *request, struct foreign_jwt *jwt);

/* invalid_grant. */
struct oauth_error assertion_refused(const struct client_request *request, const char *problem);

/* Where an issuer's keys come from: `keys`, or else `keys_uri`, or else its metadata. */
struct key_source {
    const json_t *keys;
    const char *keys_uri;
    const char *ca_file; /* NULL: the system's authorities */
    /*
     * A fetch moves the request to LANE_OUTBOUND, where it starts afresh. So none may follow
     * anything that works only once, such as a client assertion.
     */
    bool may_fetch;
};

/* If `response->moved` is set afterwards, the caller returns at once. */
struct oauth_error assertion_verify(const struct client_request *request,
                                    const struct foreign_jwt *jwt, const struct key_source *source,
                                    struct foreign_expectation expected);

/* Records a verified assertion as used. `advice` is added to the refusal of one that was. */
struct oauth_error assertion_spend(const struct client_request *request,
                                   const struct foreign_jwt *jwt, const char *advice);
