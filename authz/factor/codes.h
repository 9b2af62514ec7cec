/* The second factors that are typed: an authenticator app's codes, and recovery codes. */
#pragma once

#include "authz/login/page_request.h"
#include "store/accounts/factor_proof.h"
#include "store/accounts/factors.h"

/* A TOTP secret as it is stored: encrypted under a key that mac.key yields for this user alone. */
const char *codes_seal_secret(const struct page_request *page, const struct user *user,
                              struct slice secret);

/* Absent if mac.key has been replaced since. */
struct slice codes_open_secret(const struct sealer *sealer, struct arena *arena,
                               const struct factor *totp);

/* New recovery codes. Sets the value `recovery_codes`, which is the only place that holds them. */
const struct recovery_hashes *codes_make_recovery(struct page_request *page,
                                                  const struct user *user);

/* The form's `code` in lower case, without spaces, dashes and all that is not ASCII. */
const char *codes_typed(const struct page_request *page);

/* What the form's `code` claims for a user who holds these factors. The store has the last word. */
struct factor_proof codes_read_proof(const struct page_request *page, const struct user *user,
                                     const struct factor *held);
