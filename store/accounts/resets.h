/*
 * Links that each set one user's password. A user has at most one. It ends when their password
 * changes by any means, when they are disabled, removed or promoted, and when whoever made it is
 * demoted, disabled, removed or given a new password.
 */
#pragma once

#include "core/crypto/digest.h"
#include "store/accounts/users.h"

#define RESET_SECONDS 86400

struct reset {
    const char *name;
    bool clears_factors; /* at once, which also ends the user's sessions */
    const char *maker;   /* an actor: see store/audit/actor.h */
};

/* Why the user can have no link, or NULL if they can. */
const char *reset_problem(const struct user *user);

/* STORE_NOT_FOUND if reset_problem() objects by now, or the maker is no longer an enabled admin. */
enum store_result store_create_reset(struct store *store, struct arena *arena,
                                     const struct reset *reset, const char **token);

/* Both give STORE_NOT_FOUND unless the link is live. */
enum store_result store_find_reset(struct store *store, struct arena *arena,
                                   const struct digest *hash, struct user *user);

/* Gives the link's account the `password_hash` of `user`, and fills in the rest of it. */
enum store_result store_use_reset(struct store *store, struct arena *arena,
                                  const struct digest *hash, struct user *user);
