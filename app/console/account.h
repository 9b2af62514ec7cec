/* Sends the /account page. The handlers of its forms call this to show their result. */
#pragma once

#include "app/console/view.h"

extern const struct pager account_pager;

void account_send(struct page_request *page, unsigned status);

/*
 * A user who signs in only through an identity provider must not bypass it by setting a password.
 */
bool account_has_password(const struct page_request *page);
