/* The cookies of the pages: HttpOnly and SameSite=Lax, and on https Secure and __Host- too. */
#pragma once

#include "authz/login/page_request.h"

enum cookie {
    COOKIE_BROWSER, /* random; what CSRF tokens are bound to */
    COOKIE_SESSION, /* random; who is signed in */
    COOKIE_DEVICE,  /* sealed; proof of an earlier sign-in, for the throttle */
    COOKIE_NOTICE,  /* sealed; what a form did, for the page that it redirects to */
};

#define COOKIE_SESSION_SECONDS 86400

/* NULL if the browser has none. */
const char *cookie_get(const struct page_request *page, enum cookie cookie);
void cookie_set(struct page_request *page, enum cookie cookie, const char *value);
void cookie_clear(struct page_request *page, enum cookie cookie);

/* The value that the response sets, which is empty if it clears the cookie, or else NULL. */
const char *cookie_being_set(const struct page_request *page, enum cookie cookie);

/* For a cookie of which a browser may hold several: each is added under a name of its own. */
struct strings cookie_get_all(const struct page_request *page, enum cookie cookie);
const char *cookie_get_first(const struct page_request *page, enum cookie cookie); /* or NULL */
void cookie_add(struct page_request *page, enum cookie cookie, const char *value);
