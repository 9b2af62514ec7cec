/* Sends the /account page. The handlers of its forms call this to show their result. */
#pragma once

#include "app/console/view.h"

extern const struct pager account_pager;

void account_send(struct page_request *page, unsigned status);
