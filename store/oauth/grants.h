/* Finding the grant behind a token, and ending either at its client's request. */
#pragma once

#include "core/crypto/digest.h"
#include "core/policy/principal.h"
#include "store/store.h"

struct grant {
    int64_t id;
    struct principal principal;
    const char *service;
    const char *binding;
    const char *scope;
    const char *added_scope; /* by store_widen_grant(); only store_find_refresh_grant() sets it */
};

/* A token as the store knows it. */
struct token_hashes {
    struct digest hash;
    const struct digest *family; /* of a refresh token that we minted; otherwise NULL */
};

/*
 * The grant of a refresh token, whether that is current, expired or long retired.
 * STORE_NOT_FOUND if the grant is gone or its user is disabled.
 */
enum store_result store_find_refresh_grant(struct store *store, struct arena *arena,
                                           const struct token_hashes *token, struct grant *grant);

/*
 * Ends an access token alone, or a refresh token's whole grant. STORE_CONFLICT, changing nothing,
 * if it was not issued to this client.
 */
enum store_result store_revoke_for_client(struct store *store, const struct token_hashes *token,
                                          const char *client_id);
