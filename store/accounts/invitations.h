/*
 * Links that each create one account. A link ends when it is used, when its name is taken, and when
 * whoever made it stops being an enabled admin.
 */
#pragma once

#include "core/crypto/digest.h"
#include "store/accounts/users.h"

#define INVITATION_SECONDS (7 * INT64_C(86400))

struct invitation {
    const char *name;
    struct strings groups;
    bool admin;
    const char *inviter; /* an actor: see store/audit/actor.h */
    int64_t expires_at;  /* set by the store */
    struct invitation *next;
};

/*
 * Replaces any earlier link for the name. STORE_CONFLICT if the name was ever used, and
 * STORE_NOT_FOUND if the inviter is no longer an enabled admin.
 */
enum store_result store_invite(struct store *store, struct arena *arena,
                               const struct invitation *invitation, const char **token);

/* The live ones, by name. */
enum store_result store_list_invitations(struct store *store, struct arena *arena,
                                         struct invitation **first);

/* Each of the rest gives STORE_NOT_FOUND unless there is such an invitation. */
enum store_result store_withdraw_invitation(struct store *store, const char *name,
                                            const char *actor);
enum store_result store_find_invitation(struct store *store, struct arena *arena,
                                        const struct digest *hash, struct invitation *invitation);

/* Creates the account with the `password_hash` of `user`, and fills in the rest of it. */
enum store_result store_accept_invitation(struct store *store, struct arena *arena,
                                          const struct digest *hash, struct user *user);

/* For another operation in store/accounts/: whether a live invitation holds the name. */
struct database;
bool sql_is_invited(struct database *database, const char *name);
