/* Browser sessions. A session is valid only while its sign-in method is still configured. */
#pragma once

#include "authz/login/page_request.h"

/* Sets `page->user` if the browser has a live session. */
enum store_result session_load(struct page_request *page);

/* The user of the live session whose cookie is `secret`, or else NULL. */
const struct user *session_user(const struct page_request *page, const char *secret);

/* Whose session the browser has, or NULL. It takes one look-up, and never decides access. */
const char *session_user_id(const struct page_request *page);

/*
 * Replaces the browser's session with a new one, and marks the browser as known to this user.
 * `method` is for the audit log. STORE_NOT_FOUND if the account changed since it was read.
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

/* Somebody must be signed in. */
enum store_result session_end(struct page_request *page);

/* This browser's id if it has signed in as `user` with the current password, or else NULL. */
const char *session_known_device(const struct page_request *page, const struct user *user);
