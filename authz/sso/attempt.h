/*
 * One sign-in attempt at the provider. It is identified by a hash of its `state`, of the browser's
 * cookie and of the provider, so it cannot be found from another browser, nor after the provider
 * has changed. The nonce and the PKCE verifier are MACs of that hash: bound likewise, and never
 * stored.
 */
#pragma once

#include "authz/login/page_request.h"
#include "store/accounts/sso.h"

/* Sets `attempt->hash` and records it. The browser must have passed csrf_is_valid(). */
enum store_result sso_attempt_begin(const struct page_request *page, const char *state,
                                    struct sso_attempt *attempt);

/* The attempt that this browser began with the form's `state`. It may have ended. */
enum store_result sso_attempt_find(const struct page_request *page, struct sso_attempt *attempt);

const char *sso_attempt_nonce(const struct page_request *page, const struct sso_attempt *attempt);
const char *sso_attempt_verifier(const struct page_request *page,
                                 const struct sso_attempt *attempt);

/* Plain words for a failure that the person cannot mend. The cause follows, for an administrator.
 */
#define SSO_PROVIDER_UNUSABLE "the provider is out of reach, or is not set up for this server"

/* Audits the failure, and shows it with a way to try again for `next`. `user` may be NULL. */
void sso_attempt_fail(struct page_request *page, const char *next, unsigned status,
                      const char *user, const char *problem);
