/* Apps that were refused a call for want of scope, and the button that widens their grant. */
#pragma once

#include "authz/login/page_request.h"
#include "web/route.h"

/* Sets the values of refusals.html. False if the request has been answered with an error. */
bool refusals_offer(struct page_request *page);

http_handler refusals_allow;
http_handler refusals_allowed_page;
