/* The way into every page of a signed-in user, and the ways out of a form. */
#pragma once

#include "authz/login/page_request.h"

/*
 * Begins a visit to a handler of console.c. It must come from a signed-in user, who outside "/"
 * and /account must be an admin at this moment, and a POST must carry that user's CSRF token.
 * False if the request has been answered.
 */
bool entry_admit(struct page_request *page, void *console, const struct http_request *request,
                 struct http_response *response);

/* Whether the result is STORE_OK. If not, answers: with 404 and `missing` if the store did. */
bool entry_found(struct page_request *page, enum store_result result, const char *missing);

/* For a form that none of our pages would send. */
void entry_refuse_form(struct page_request *page, const char *problem);

/* Redirects to a page, which then shows the message of notices.html that `done` names. */
void entry_finish(struct page_request *page, const char *url, const char *done);
