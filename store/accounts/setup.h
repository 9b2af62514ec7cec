/* The token that creates the first account. It ends as soon as there is one, however made. */
#pragma once

#include "core/crypto/digest.h"
#include "core/crypto/seal.h"
#include "store/accounts/users.h"

/* Replaces any earlier token. STORE_CONFLICT if there is an account. */
enum store_result store_open_setup(struct store *store, const struct digest *hash, int64_t seconds);

/*
 * For replicas, which must all print the same link. The token is a MAC of the time at which it
 * ends, and an earlier one that has not ended is kept.
 */
enum store_result store_share_setup(struct store *store, struct arena *arena,
                                    const struct sealer *sealer, int64_t seconds,
                                    const char **token);

/* STORE_NOT_FOUND unless this is the token and it is still good. */
enum store_result store_check_setup(struct store *store, const struct digest *hash);

/* store_check_setup() and store_add_user() in one step. */
enum store_result store_finish_setup(struct store *store, struct arena *arena,
                                     const struct digest *hash, struct user *user);
