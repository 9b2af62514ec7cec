/*
 * What a browser gave as a second factor. The caller has done the cryptography. The store settles
 * what a race or a restart must not undo: that each proof works once, and how often codes are
 * tried.
 */
#pragma once

#include "core/crypto/digest.h"

enum proof_kind {
    PROOF_TOTP,
    PROOF_RECOVERY_CODE,
    PROOF_PASSKEY,
};

struct factor_proof {
    enum proof_kind kind;
    const char *factor_id;   /* NULL for a TOTP code that is wrong, which must be counted too */
    int64_t counter;         /* the time step, or the signature counter */
    int64_t challenge_at_ms; /* of a passkey's challenge */
    bool verified_user;      /* the passkey did so, and the password vouches for that */
    struct digest code_hash; /* of a recovery code */

    int64_t wait_seconds; /* set if the throttle turned the code away unread */
};
