/* Access tokens, which are JWTs (RFC 9068), and the scopes that a grant lets one carry. */
#pragma once

#include "authz/client/client_request.h"
#include "store/oauth/issue.h"

struct minted {
    const char *access_token;
    const char *refresh_token; /* or NULL */
    const char *resource;      /* to name in the reply, or NULL */
    struct new_tokens record;
};

/*
 * Signs a token for `grant`, narrowed by the current policy and by `scope`, which may be NULL. The
 * "resource" of the request may only confirm the service. The token is bound to the key of the
 * request's DPoP proof, if it has one, and has yet to be recorded. There is no refresh token yet.
 */
struct oauth_error access_token_mint(const struct client_request *request,
                                     const struct grant *grant, const char *scope,
                                     struct minted *minted);

/* The service that this name and binding still stand for, or NULL. */
const struct service *access_token_service(const struct policy *policy, const char *name,
                                           const char *binding);
