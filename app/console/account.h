/* Sends the /account page. The handlers of its forms call this to show their result. */
#pragma once

#include "authz/login/page_request.h"

void account_send(struct page_request *page, unsigned status);

/*
 * A user who signs in only through an identity provider must not bypass it by setting a password.
 */
bool account_has_password(const struct page_request *page);
