/* The access check that begins every page of a signed-in user, and the replies that end a form. */
#pragma once

#include "authz/login/page_request.h"

/*
 * Fills `page` for a handler of console.c. The request must come from a signed-in user, who outside
 * "/" and /account must be an admin at this moment, and a POST must carry that user's CSRF token.
 * False if the request has been answered.
 */
bool guard_authorize(struct page_request *page, void *console, const struct http_request *request,
                     struct http_response *response);

/*
 * Returns whether the result is STORE_OK. Otherwise it answers the request: with an error if the
 * store is unavailable, and else with 404 and the message `missing`.
 */
bool guard_require_found(struct page_request *page, enum store_result result, const char *missing);

/* Answers 400 to a form that none of our pages would send. */
void guard_refuse_form(struct page_request *page, const char *problem);
