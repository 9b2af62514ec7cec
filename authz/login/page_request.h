/* One request for a page: its form, and who is signed in. Every page's handler begins with one. */
#pragma once

#include "authz/authz.h"
#include "store/accounts/users.h"
#include "web/form.h"

struct page_request {
    struct authz *authz;
    const struct http_request *request;
    struct http_response *response;
    struct arena *arena;
    struct form form;        /* the body of a POST, or else the query */
    const struct user *user; /* NULL if nobody is signed in */
    /* Whose password the browser gave, while it still owes a second factor. It grants nothing. */
    const struct user *claimant;
    int64_t signed_in_at_ms;
    bool gave_factor;
    json_t *values; /* for the template; `user` is the name of whoever is signed in */
};

/* `context` is the struct authz. False if the request has been answered with an error. */
bool page_request_begin(struct page_request *page, void *context,
                        const struct http_request *request, struct http_response *response);

/* Answers with 503 and returns false if store_is_unavailable(result). */
bool page_request_store_answered(struct page_request *page, enum store_result result);

/* The scopes that the signed-in user may hold. None if `service` is NULL. */
scope_set page_request_allowed_scopes(const struct page_request *page,
                                      const struct service *service);

/* For a 429: sets Retry-After, and the value `seconds`. */
void page_request_set_wait(struct page_request *page, int64_t seconds);
