/* What the pages that add a second factor share. */
#pragma once

#include "authz/login/page_request.h"
#include "store/accounts/factors.h"

struct enrolment {
    struct page_request page;
    const struct user *user; /* signed in recently, or a claimant who has no factor yet */
    struct factor_list held;
};

/* Also checks a POST's CSRF token. False if the request has been answered. */
bool enrolment_begin(struct enrolment *enrolment, void *context, const struct http_request *request,
                     struct http_response *response);

/* Stores the factor, with recovery codes if it is the first. Answers unless STORE_CONFLICT. */
enum store_result enrolment_finish(struct enrolment *enrolment, struct factor *factor);
