/* The sign-in page, signing in with a password, and signing out. */
#pragma once

#include "authz/login/page_request.h"

http_handler sign_in_page;    /* GET /login */
http_handler sign_in_submit;  /* POST /login */
http_handler sign_out_submit; /* POST /logout */

/* Answers with the sign-in form, which leads to `next`: a path on this server. */
void sign_in_ask(struct page_request *page, const char *next);

/* Likewise, saying why single sign-on failed. */
void sign_in_ask_after_sso(struct page_request *page, unsigned status, const char *next,
                           const char *problem);

/* Answers a form of the sign-in page that lacks its CSRF token. */
void sign_in_ask_after_stale_form(struct page_request *page);

/* The form's `next` if it is a path on this server, or else "/". */
const char *sign_in_next(const struct page_request *page);

/* The form's `username`, forgiving the capitals and spaces that phones add. Never NULL. */
const char *sign_in_name(const struct page_request *page);
