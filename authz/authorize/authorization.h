/*
 * An authorization request (OAuth 2.1 §4.1.1) that has passed its checks. Nothing of it is stored
 * before the user allows it: it travels from page to page, sealed, as the field `pending`. The
 * sealed value gives no more power than the URL that it came from, so it is not bound to a browser.
 */
#pragma once

#include "authz/client/client.h"
#include "authz/client/redirect_uri.h"
#include "authz/login/page_request.h"

enum prompt {
    PROMPT_NONE = 1 << 0,
    PROMPT_CONSENT = 1 << 1,
};

/* How recent a sign-in must be, from max_age and prompt=login. */
struct freshness {
    int64_t signed_in_after_ms; /* 0 if any session will do */
    int64_t max_age;            /* otherwise, as the client asked; prompt=login is 0 */
};

/* This path, followed by the sealed request, resumes an authorization after sign-in. */
#define AUTHORIZATION_RESUME_PATH "/consent?pending="

struct authorization {
    const char *id; /* random, so that two answers to one request can be told from two requests */
    struct client client;
    const char *redirect_uri; /* NULL until it is known to be the client's */
    struct redirect_target target;
    const char *state; /* or NULL */
    const char *challenge;
    const char *dpop_jkt;          /* RFC 9449 §10; or NULL */
    bool is_pushed;                /* it came through /par, and so gets one code at most */
    const char *scope;             /* as requested, unknown names included; or NULL */
    const struct service *service; /* NULL if the request leaves that open */
    int prompt;                    /* of enum prompt */
    struct freshness freshness;
    const char *excused_user_id; /* see authorization_excuse(); usually NULL */
    int64_t expires_at;

    /* A device's request (RFC 8628) has these, and no redirect URI, state or challenge. */
    const char *user_code;
    const char *entered_by;              /* the id of the user who entered that */
    const struct device_request *device; /* once it is unsealed */
};

/* Checks the query of /authorize. As with client_resolve(), look at `response->moved` first. */
struct oauth_error authorization_read(struct page_request *page,
                                      struct authorization *authorization);

/* Likewise for a form that `client` has pushed, with a proof of the key `dpop_jkt` or with NULL. */
struct oauth_error authorization_read_pushed(struct page_request *page, const struct client *client,
                                             const char *dpop_jkt,
                                             struct authorization *authorization);

const char *authorization_seal(const struct page_request *page,
                               const struct authorization *authorization);

/* AUTHORIZATION_RESUME_PATH and the sealed request. */
const char *authorization_resume_path(const struct page_request *page,
                                      const struct authorization *authorization);

/* Opens the form's `pending`, and checks that its client and service are still what they were. */
struct oauth_error authorization_unseal(const struct page_request *page,
                                        struct authorization *authorization);

/* The same two steps without the seal, for a caller that seals the text for another purpose. */
const char *authorization_to_text(struct arena *arena, const struct authorization *authorization);
struct oauth_error authorization_from_text(const struct page_request *page, const char *text,
                                           struct authorization *authorization);

/* The freshness that the authorization resumed by `path` requires. Zero for any other path. */
struct freshness authorization_freshness(const struct page_request *page, const char *path);

/*
 * `path`, which must resume an authorization, for a user who has just come from a provider that
 * does not say when they signed in. That user need not meet its freshness, and is always shown the
 * consent page, which says so.
 */
const char *authorization_excuse(const struct page_request *page, const char *path,
                                 const struct user *user);

/* Sets `redirect_uri` and `target` if `uri`, which may be NULL, is one of the client's. */
struct oauth_error authorization_set_redirect(struct arena *arena,
                                              struct authorization *authorization, const char *uri);
