/* The grant types of the token endpoint, one file each, and the reply that they share. */
#pragma once

#include "authz/token/access_token.h"

struct oauth_error grant_authorization_code(const struct client_request *request);
struct oauth_error grant_refresh_token(const struct client_request *request);
struct oauth_error grant_client_credentials(const struct client_request *request);
struct oauth_error grant_device_code(const struct client_request *request);
struct oauth_error grant_jwt_bearer(const struct client_request *request);

/* Their names, as a new array. */
json_t *token_grant_types(void);

/*
 * Every grant type ends here. Once the tokens are durable they are sent, or else the reason why
 * not, which names `what` was presented: "the code".
 */
struct oauth_error token_issue(const struct client_request *request, enum token_source source,
                               const struct minted *minted, const char *what);

/* Turns an authorization code or an allowed device code into `grant`, and sends its tokens. */
struct oauth_error token_redeem_code(const struct client_request *request,
                                     const struct digest *hash, const struct grant *grant,
                                     const char *what);

/* Sends a machine client its token, unless `last_check`, which may be NULL, refuses. */
struct oauth_error token_issue_to_machine(const struct client_request *request,
                                          client_request_handler *last_check);
