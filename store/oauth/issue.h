/*
 * Recording new tokens. The caller has read and checked what they descend from, and has minted
 * them; one atomic write then settles what a race could have changed since.
 */
#pragma once

#include "core/policy/limits.h"
#include "store/oauth/grants.h"
#include "store/oauth/single_use.h"

/* A retired refresh token loses its grace once it is more than this many rotations behind. */
#define GRACE_ROTATIONS_MAX 1000

enum token_source {
    /* It creates the grant. An allowed device code is stored as a code too. */
    FROM_CODE,
    /*
     * The presented token is retired in favour of the new one. If it was retired less than
     * `grace_seconds` ago, only the access token is recorded.
     */
    FROM_REFRESH_TOKEN,
    /* A person has one grant for each client, service, scope and DPoP key of their ID-JAGs. */
    FROM_ID_JAG,
    /* A machine client has one grant for its service, made when it is first needed. */
    FROM_MACHINE,
};

struct new_tokens {
    struct grant grant;
    struct digest presented; /* the hash of the code or refresh token */
    struct digest access_hash;
    const char *scope; /* of the access token */
    const char *key_id;
    const char *basis; /* what it was issued for, to add to the audit row; or NULL */
    int64_t issued_at;
    int64_t access_expires_at;
    struct token_hashes refresh; /* a code yields one only if this has a family */
    int64_t refresh_expires_at;
    int64_t grace_seconds;
    const char *dpop_jkt;    /* the key to bind them to, or NULL */
    struct single_use proof; /* of that key, which the same write spends */
    bool may_change_key;     /* RFC 9449 §5: a confidential client's grant is tied to no one key */
    const struct limits *limits; /* past them, the oldest grants and tokens are deleted */
};

enum issue_outcome {
    ISSUE_UNAVAILABLE,   /* the database cannot answer */
    ISSUE_KEY_DROPPED,   /* the key was dropped after it signed; a second try will do */
    ISSUE_SCOPE_CHANGED, /* the grant was widened or narrowed after it was read; likewise */
    ISSUE_GONE,          /* the code or grant is gone, or its user or client is disabled */
    ISSUE_EXPIRED,
    ISSUE_SPENT,     /* a code that was sent to its client twice; its grant stands */
    ISSUE_REPLAYED,  /* and so the grant has been revoked */
    ISSUE_WRONG_KEY, /* the refresh token is bound to a DPoP key that was not proved */
    ISSUE_PROOF_REPLAYED,
    ISSUE_TOO_MANY_PROOFS,
    ISSUE_DONE,
};

struct issue;

/* `tokens` and `arena` must last until `waker` is called. The outcome is then final. */
const struct issue *store_begin_issue(struct store *store, struct arena *arena,
                                      enum token_source source, const struct new_tokens *tokens,
                                      struct waker waker);
enum issue_outcome store_issue_outcome(const struct issue *issue);

/* The hash of the grant's current refresh token, if that is past the one in `tokens`; or NULL. */
const struct digest *store_later_refresh_token(const struct issue *issue);
