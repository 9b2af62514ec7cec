/*
 * Browser sessions, and the one place that decides who is signed in. A session is valid only while
 * its sign-in method is still configured. One that lacks a second factor which its user has, or
 * must have, signs nobody in: its user is only a claimant, and only while the session is recent.
 */
#pragma once

#include "authz/login/page_request.h"
#include "store/accounts/factor_proof.h"

#define SESSION_RECENT_SECONDS 900

/* Sets `page->user` or `page->claimant` if the browser has a live session. */
enum store_result session_load(struct page_request *page);

/* Whichever of those two is set, or NULL. It never decides access. */
const struct user *session_holder(const struct page_request *page);

/* Whether session_start() leaves this user a claimant. */
bool session_awaits_factor(const struct page_request *page, const struct user *user);

/* Whether the sign-in was recent enough to change second factors. */
bool session_is_recent(const struct page_request *page);

/* What the store calls the browser's session. NULL if the browser sent no session cookie. */
const struct digest *session_hash(const struct page_request *page);

/* The holder of the live session whose cookie is `secret`, or else NULL. */
const struct user *session_user(const struct page_request *page, const char *secret);

/* Whose session the browser has, or NULL. It takes one look-up, and never decides access. */
const char *session_user_id(const struct page_request *page);

/*
 * Replaces the browser's session with one that counts as the password alone. A sign-in that is
 * complete marks the browser as known to this user. `method` is for the audit log. STORE_NOT_FOUND
 * if the account changed since it was read.
 */
enum store_result session_start(struct page_request *page, const struct user *user,
                                const char *method);

/*
 * session_start() for single sign-on. The session is as old as the person's authentication at the
 * provider, so that max_age means the same either way; 0 says that the provider gave no time.
 * `remarks` ends the audit row.
 */
enum store_result session_start_by_provider(struct page_request *page, const struct user *user,
                                            int64_t authenticated_at_ms, const char *remarks);

/*
 * session_start() for a passkey that verified its user, and for the claimant's second factor. Both
 * use the proof up, and give STORE_CONFLICT if the store refuses it.
 */
enum store_result session_start_by_passkey(struct page_request *page, const struct user *user,
                                           struct factor_proof *proof);
enum store_result session_complete(struct page_request *page, struct factor_proof *proof);

/* session_start() for the holder who has just added a factor. The session keeps its age. */
enum store_result session_renew_with_factor(struct page_request *page, const struct user *user);

/*
 * session_start() for a signed-in user who gave their password again. A session with a second
 * factor keeps that, and its age too, so the password alone never makes it recent.
 */
enum store_result session_renew(struct page_request *page, const struct user *user,
                                const char *method);

/* The session must have a holder. */
enum store_result session_end(struct page_request *page);

/* This browser's id if it has signed in as `user` with the current password, or else NULL. */
const char *session_known_device(const struct page_request *page, const struct user *user);
