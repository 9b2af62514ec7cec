/* Who is signed in to the pages. Disabling a user or changing a password ends their sessions. */
#pragma once

#include "core/crypto/digest.h"
#include "store/accounts/factor_proof.h"
#include "store/accounts/users.h"

struct new_browser_session {
    struct digest hash;
    const struct user *user;       /* as it was when the sign-in was checked */
    const struct digest *replaces; /* the browser's earlier session, or NULL */
    int64_t signed_in_at_ms;       /* 0 for now */
    int64_t seconds;
    const char *detail;         /* for the audit log */
    bool has_factor;            /* the browser has given a second factor */
    bool awaits_factor;         /* it still has to; for the audit log */
    struct factor_proof *proof; /* to be used up in the same transaction, or NULL */
};

/*
 * Audits "signin.succeeded" or "signin.started". STORE_NOT_FOUND if the user was removed, was
 * disabled or changed password while the sign-in was being checked. STORE_CONFLICT if the proof is
 * refused.
 */
enum store_result store_start_browser_session(struct store *store,
                                              const struct new_browser_session *session);

struct browser_session {
    const char *user_id;
    int64_t signed_in_at_ms;
    bool has_factor;
};

/* STORE_NOT_FOUND if it has ended or expired. */
enum store_result store_find_browser_session(struct store *store, struct arena *arena,
                                             const struct digest *hash,
                                             struct browser_session *session);

/* Audits "signin.ended". */
enum store_result store_end_browser_session(struct store *store, const struct digest *hash,
                                            const char *user_name);
