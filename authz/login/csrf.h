/*
 * The hidden field `csrf`: a MAC of the browser's own cookie and of the user who was shown the
 * form. It is not tied to one session, so signing in again in a second tab does not spoil the
 * first.
 */
#pragma once

#include "authz/login/page_request.h"

/*
 * Sets the values `csrf` and `once` (form_once.h), and gives the browser its cookie if it has none.
 * `user` is NULL for the forms that come before sign-in.
 */
void csrf_offer(struct page_request *page, const struct user *user);

/* Whether the form carries what csrf_offer() gave this browser for this user. */
bool csrf_is_valid(const struct page_request *page, const struct user *user);

/* Answers 403 and returns false if the request is a POST that fails csrf_is_valid(). */
bool csrf_require(struct page_request *page, const struct user *user);
