/* The sign-in page, signing in with a password, and signing out. */
#pragma once

#include "authz/login/page_request.h"

http_handler sign_in_page;    /* GET /login */
http_handler sign_in_submit;  /* POST /login */
http_handler sign_out_submit; /* POST /logout */

/*
 * Answers with the sign-in form, which leads to `next`: a path on this server. A claimant is sent
 * to give or to add a second factor instead.
 */
void sign_in_ask(struct page_request *page, const char *next);

/* The sign-in form, saying why single sign-on failed. */
void sign_in_ask_after_sso(struct page_request *page, unsigned status, const char *next,
                           const char *problem);

/* The sign-in form, after sign_in_refuse_passkey(). */
void sign_in_ask_after_passkey(struct page_request *page);

/* Answers a form of the sign-in page that lacks its CSRF token. */
void sign_in_ask_after_stale_form(struct page_request *page);

/* page_request_begin() for such a form, which also checks its CSRF token. */
bool sign_in_begin_form(struct page_request *page, void *context,
                        const struct http_request *request, struct http_response *response);

/* The form's `next` if it is a path on this server, or else "/". */
const char *sign_in_next(const struct page_request *page);

/* The form's `username`, forgiving the capitals and spaces that phones add. Never NULL. */
const char *sign_in_name(const struct page_request *page);

/* Unless session_is_recent(), sends the user to sign in again, and returns false. */
bool sign_in_require_recent(struct page_request *page, const char *next);

/* If not, the user signs in through the identity provider, which no passkey may bypass. */
bool sign_in_takes_password(const struct page_request *page, const struct user *user);

/* Audits "signin.failed". `user` may be NULL, and `remark` ends the row. */
void sign_in_audit_failure(struct page_request *page, const struct user *user, const char *cause,
                           const char *remark);

/* Audits the problem, and sets it for passkey_fields.html. */
void sign_in_refuse_passkey(struct page_request *page, const struct user *user,
                            const char *problem);
