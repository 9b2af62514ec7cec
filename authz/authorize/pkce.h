/* Proof Key for Code Exchange (RFC 7636). It is required of every client, and only as S256. */
#pragma once

#include "authz/oauth_error.h"

/* The two parameters of an authorization request, either of which may be NULL. */
struct oauth_error pkce_check_challenge(const char *challenge, const char *method);

/* Whether `verifier` is well-formed and hashes to `challenge`. */
bool pkce_verify(const char *challenge, const char *verifier);
