/* /account, which the forms on it send again to say what came of them. */
#pragma once

#include "authz/login/page_request.h"

void account_send(struct page_request *page, unsigned status);

/* Whoever signs in through a provider alone must not get round it by setting a password. */
bool account_has_password(const struct page_request *page);
