/* The DPoP and DPoP-Nonce headers (RFC 9449), as the token endpoint and the gate share them. */
#pragma once

#include "core/base/clock.h"
#include "core/crypto/dpop_proof.h"
#include "core/crypto/seal.h"
#include "web/http.h"

#define DPOP_REPLAYED "its jti was used before"
#define DPOP_NO_ROOM "too many DPoP proofs have yet to expire (limits.proofsPerUser)"

struct dpop_request {
    const struct http_request *http;
    const struct sealer *sealer;
    const struct digest *token; /* the hash of the access token that was sent, or NULL */
    const struct clock *clock;
};

/* The token in Authorization, in the Bearer or the DPoP scheme. NULL if there is none. */
const char *dpop_access_token(const struct http_request *request);

/* Each of the two functions below returns a NULL code, or else an error of RFC 9449 §12.2. */

/* Makes every check that the event loop may, and adds DPoP-Nonce if nonces are demanded. */
struct http_problem dpop_read(const struct dpop_request *request, struct http_response *response,
                              struct arena *arena, struct dpop_proof *proof);

/* invalid_dpop_proof, unless `reason` is NULL. */
struct http_problem dpop_refusal(struct arena *arena, const char *reason);

/* Being asked for a nonce is part of the protocol, and no sign of trouble. */
bool dpop_asks_for_nonce(const char *code);
