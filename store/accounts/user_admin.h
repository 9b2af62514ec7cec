/*
 * Listing and changing accounts, for the command line and the pages. Each change is audited with
 * its `actor` (store/audit/actor.h), and gives STORE_NOT_FOUND if there is no such user.
 */
#pragma once

#include "store/accounts/users.h"

struct user_entry {
    struct user user; /* without the password's hash */
    bool has_password;
    int64_t grants;
    int64_t last_used_at; /* of any grant, even one that has ended; 0 for never */
    struct user_entry *next;
};

/* Every member may be zero. */
struct user_filter {
    const char *search; /* a part of the name, or of a group's */
    const char *after;  /* a name */
    int64_t limit;
};

/* By name. */
enum store_result store_list_users(struct store *store, struct arena *arena,
                                   const struct user_filter *filter, struct user_entry **first);

enum user_change {
    USER_DISABLE,
    USER_ENABLE,
    USER_PROMOTE,
    USER_DEMOTE,
    USER_REMOVE,
};

/*
 * STORE_CONFLICT, with nothing changed, if the pages would be left with no admin. The command line
 * may do that, since it can also undo it.
 */
enum store_result store_change_user(struct store *store, const char *name, enum user_change change,
                                    const char *actor);

/* STORE_NOT_FOUND if no admin is enabled. */
enum store_result store_has_admin(struct store *store);

/* A group in both lists is joined. */
enum store_result store_change_groups(struct store *store, const char *name, struct strings join,
                                      struct strings leave, const char *actor);

/* Also STORE_NOT_FOUND if the password is no longer the one in `user`. Ends browser sessions. */
enum store_result store_set_password(struct store *store, const struct user *user, const char *hash,
                                     const char *actor);
