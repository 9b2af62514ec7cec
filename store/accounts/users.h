/* Accounts. A user's id and name never change, and the name of a removed user is never reused. */
#pragma once

#include "core/policy/principal.h"
#include "store/store.h"

struct user {
    const char *id;
    const char *name;
    const char *password_hash; /* NULL: cannot sign in with a password */
    struct strings groups;
    bool admin;
    bool disabled;
    int64_t created_at;
    bool has_factor; /* a passkey or an authenticator app */
};

/* Sets `id` and `created_at`. STORE_CONFLICT if the name was ever used. */
enum store_result store_add_user(struct store *store, struct arena *arena, struct user *user);

/* Both find disabled users too. */
enum store_result store_find_user(struct store *store, struct arena *arena, const char *name,
                                  struct user *user);
enum store_result store_find_user_by_id(struct store *store, struct arena *arena, const char *id,
                                        struct user *user);

/* STORE_OK if there is an account, STORE_NOT_FOUND if there is none. */
enum store_result store_has_users(struct store *store);

struct principal user_principal(const struct user *user, const char *client_id);
