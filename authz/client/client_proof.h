/* The DPoP proof of a request to the authorization server (RFC 9449 §5, §10.1). */
#pragma once

#include "authz/client/client_request.h"
#include "store/oauth/single_use.h"

/* Sets `request->proof`, if the endpoint takes one and one was sent. */
struct oauth_error client_proof_check(struct client_request *request);

/* invalid_dpop_proof. */
struct oauth_error client_proof_refuse(struct arena *arena, const char *reason);

/*
 * The use of a proof that yields no token. Anyone can send such proofs, so they share one limit.
 * Beyond it they go unrecorded, which refuses nobody: none of them has opened anything.
 */
struct single_use client_proof_anonymous_use(const struct dpop_proof *proof);

/* Records that use of the request's proof, if it has one, without waiting. */
void client_proof_discard(const struct client_request *request);
