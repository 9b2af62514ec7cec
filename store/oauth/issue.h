/*
 * Recording new tokens. The caller has read and checked what they descend from, and has minted
 * them; each function here is one atomic write that settles what a race could have changed since.
 */
#pragma once

#include "core/policy/limits.h"
#include "store/oauth/grants.h"
#include "store/oauth/single_use.h"

/* A retired refresh token loses its grace once it is more than this many rotations behind. */
#define GRACE_ROTATIONS_MAX 1000

struct new_tokens {
    const struct grant *grant;
    struct digest access_hash;
    const char *scope; /* of the access token */
    const char *key_id;
    const char *basis; /* what it was issued for, to add to the audit row; or NULL */
    int64_t issued_at;
    int64_t access_expires_at;
    const struct token_hashes *refresh; /* NULL if the client does not refresh */
    int64_t refresh_expires_at;
    const char *dpop_jkt;    /* the key to bind them to, or NULL */
    struct single_use proof; /* of that key, which the same write spends */
    bool may_change_key; /* RFC 9449 §5: a confidential client's refresh token is tied to no one key
                          */
    const struct limits *limits; /* past them, the oldest grants and tokens are deleted */
};

enum issue_outcome {
    ISSUE_UNAVAILABLE,   /* the database cannot answer */
    ISSUE_KEY_DROPPED,   /* the key was dropped after it signed; a second try will do */
    ISSUE_SCOPE_CHANGED, /* the grant was widened or narrowed after it was read; likewise */
    ISSUE_GONE,          /* the code, grant or client no longer exists */
    ISSUE_EXPIRED,
    ISSUE_SPENT,     /* a code that was sent to its client twice; its grant stands */
    ISSUE_REPLAYED,  /* and so the grant has been revoked */
    ISSUE_WRONG_KEY, /* the refresh token is bound to a DPoP key that was not proved */
    ISSUE_PROOF_REPLAYED,
    ISSUE_TOO_MANY_PROOFS,
    ISSUE_DONE,
};

/* Creates the grant. */
enum issue_outcome store_redeem_code(struct store *store, const struct digest *code_hash,
                                     const struct new_tokens *tokens);

/*
 * Retires `presented` in favour of `tokens->refresh`. If it was retired less than `grace_seconds`
 * ago, only the access token is recorded. Either way `current` becomes the hash of the grant's
 * one live refresh token.
 */
enum issue_outcome store_rotate_refresh(struct store *store, const struct digest *presented,
                                        int64_t grace_seconds, const struct new_tokens *tokens,
                                        struct digest *current);

/* A person has one grant for each client, service, scope and DPoP key of their ID-JAGs. */
enum issue_outcome store_issue_for_id_jag(struct store *store, const struct new_tokens *tokens);

struct issue;

/*
 * A machine client has one grant for its service, made when it is first needed. This returns at
 * once, and `tokens` and `arena` must last until store_await_issue() has returned, on any thread.
 */
struct issue *store_begin_issue_to_machine(struct store *store, struct arena *arena,
                                           const struct new_tokens *tokens);
enum issue_outcome store_await_issue(struct issue *issue);
