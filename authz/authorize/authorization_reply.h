/* How an authorization request ends (OAuth 2.1 §4.1.2). Nothing else redirects to a client. */
#pragma once

#include "authz/authorize/authorization.h"

void authorization_send_code(struct page_request *page, const struct authorization *authorization,
                             const char *code);

/* The user's own Deny, which always goes back to the client. */
void authorization_send_denial(struct page_request *page,
                               const struct authorization *authorization);

/* Any other error: redirects if that is safe, and is otherwise authorization_show_error(). */
void authorization_send_error(struct page_request *page, const struct authorization *authorization,
                              struct oauth_error error);

/* An error page, with a link back to the client if its redirect URI is known to be its own. */
void authorization_show_error(struct page_request *page, const struct authorization *authorization,
                              struct oauth_error error);
