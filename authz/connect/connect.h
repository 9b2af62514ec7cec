/*
 * /connect/SERVICE, where a signed-in user stores their own credentials for a service. The URL
 * carries no authority: whoever opens it connects their own account. Its `with` names further
 * services to show, and its `next` is a path on this server to go on to.
 */
#pragma once

#include "authz/login/page_request.h"

http_handler connect_page;   /* GET /connect/SERVICE */
http_handler connect_submit; /* POST /connect/SERVICE */

/* `next` and `problem` may be NULL. The problem is shown beside `service`. */
void connect_page_send(struct page_request *page, unsigned status, const struct service *service,
                       const char *next, const char *problem);

/* Once something is stored: goes on to `next`, or if that is NULL, back to the service's page. */
void connect_finish(struct page_request *page, const struct service *service, const char *next);
