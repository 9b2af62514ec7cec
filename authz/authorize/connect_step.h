/*
 * The step between Allow and the code, at which a user who lacks a connection is asked for it. A
 * code lives a minute, and finding an API key takes longer. So the code is made afterwards, and the
 * user's answer waits in the URL that resumes the request: sealed, and bound to the user and the
 * request.
 */
#pragma once

#include "authz/authorize/consent.h"

/* Redirects to the connect page and returns true, unless nothing is missing or the user skipped. */
bool connect_step_begin(struct page_request *page, const struct consent *consent,
                        const struct approval *approval);

/* What the user allowed before that step, if the request comes back from it; otherwise 0. */
scope_set connect_step_answer(const struct page_request *page, const struct consent *consent,
                              const char **withdrawn);
