/* Second factors: a user's passkeys, authenticator app and recovery codes. */
#pragma once

#include "core/crypto/digest.h"
#include "store/accounts/users.h"

#define PASSKEYS_PER_USER 20
#define RECOVERY_CODES 10

enum factor_kind {
    FACTOR_TOTP,
    FACTOR_PASSKEY,
};

struct factor {
    const char *id;
    const char *user_id;
    enum factor_kind kind;
    const char *key; /* in base64url: the encrypted TOTP secret, or the public key */
    int64_t counter; /* the last time step that was used, or the signature counter */
    int64_t created_at;
    int64_t last_used_at; /* 0 for never */

    /* For a passkey. */
    const char *label; /* or NULL */
    const char *credential_id;
    const char *rp_id;
    bool verifies_user; /* WebAuthn's uvInitialized */

    struct factor *next;
};

struct factor_list {
    struct factor *first; /* oldest first */
    int64_t recovery_codes;
};

enum store_result store_list_factors(struct store *store, struct arena *arena, const char *user_id,
                                     struct factor_list *list);

enum store_result store_find_passkey(struct store *store, struct arena *arena,
                                     const char *credential_id, struct factor *passkey);

/* STORE_NOT_FOUND unless somebody has a passkey for this host name. */
enum store_result store_has_passkeys(struct store *store, const char *rp_id);

/*
 * A user who changes their own factors. Each change is audited and ends their other sessions. It
 * gives STORE_NOT_FOUND if `session` has ended, so of two browsers that race, one alone succeeds.
 */
struct factor_owner {
    const struct user *user;
    const struct digest *session;
};

struct recovery_hashes {
    struct digest items[RECOVERY_CODES];
};

/*
 * An authenticator app replaces the user's earlier one. `recovery` is NULL, or replaces their
 * recovery codes. STORE_CONFLICT if the passkey is registered already, or would be one too many.
 */
enum store_result store_add_factor(struct store *store, struct factor_owner owner,
                                   const struct factor *factor,
                                   const struct recovery_hashes *recovery);

/* The recovery codes go with the last factor. STORE_CONFLICT for that one if `needs_one` is set. */
enum store_result store_remove_factor(struct store *store, struct factor_owner owner,
                                      const char *id, bool needs_one);

/* Also STORE_NOT_FOUND if the user has no factor. */
enum store_result store_replace_recovery_codes(struct store *store, struct factor_owner owner,
                                               const struct recovery_hashes *recovery);

/*
 * Removes all of a user's factors and recovery codes, and ends their sessions. `actor` is as in
 * store/audit/actor.h.
 */
enum store_result store_clear_factors(struct store *store, const char *user_name,
                                      const char *actor);
