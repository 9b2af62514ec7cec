/* Second factors on the account and admin pages. authz/factor/ has the pages that add them. */
#pragma once

#include "authz/login/page_request.h"
#include "web/route.h"

/* Sets the values of factor_list.html. False if the request has been answered. */
bool factors_describe(struct page_request *page, const struct user *user);

http_handler factors_remove;        /* POST /account/remove-factor */
http_handler factors_replace_codes; /* POST /account/recovery-codes */
http_handler factors_clear;         /* POST /admin/factors */
