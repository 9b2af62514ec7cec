/* Accounts that belong to a person at an OpenID provider. */
#pragma once

#include "store/accounts/users.h"

struct identity {
    const char *issuer;
    const char *subject;
    const char *email; /* or NULL */

    /* These replace what the last sign-in granted. What an administrator gave is left alone. */
    struct strings groups;
    bool admin;
};

/* Reads `issuer` and `subject`, and sets `email`. The account may be disabled. */
enum store_result store_find_identity(struct store *store, struct arena *arena,
                                      struct identity *identity, struct user *user);

/*
 * Finds the person's account, or creates it under the first of `names` that was never used, and
 * brings it up to date. It may be disabled. STORE_CONFLICT if no name is free.
 */
enum store_result store_provision_identity(struct store *store, struct arena *arena,
                                           const struct identity *identity, struct strings names,
                                           struct user *user);

/*
 * For a person whom the rules no longer allow: ends their sessions, grants and invitations, and
 * takes back the groups and admin rights that sign-in granted. The account and its data stay.
 * `email`, which may be NULL, replaces the verified address, by which an ID-JAG would be admitted.
 * STORE_NOT_FOUND if they have no account.
 */
enum store_result store_deprovision_identity(struct store *store, struct arena *arena,
                                             const char *issuer, const char *subject,
                                             const char *email, struct user *user);

/*
 * For store/ alone. An administrator gives these rights to the user `name`, so the provider can no
 * longer take them back. True if it could have.
 */
struct database;
bool sql_keep_admin(struct database *database, const char *name);
bool sql_keep_groups(struct database *database, const char *name, struct strings groups);
