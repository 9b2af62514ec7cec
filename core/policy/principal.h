/* Who is acting: a user through a client, a user with a personal token, or a machine client. */
#pragma once

#include "core/base/text.h"

struct principal {
    const char *user_id;   /* NULL for a machine client */
    const char *user_name; /* likewise */
    const char *client_id; /* NULL for a personal token, a page and `postern stdio` */
    struct strings groups;
    bool admin;
};

struct principal principal_copy(struct arena *arena, const struct principal *principal);

/* The user's id, or a machine client's: whom a limit for one user counts against. */
const char *principal_account(const struct principal *principal);

/* The user's id, or "client:ID": the `sub` of a token. */
const char *principal_subject(struct arena *arena, const struct principal *principal);

/* The user's name, or "client:ID": what a backend and a log are told. */
const char *principal_name(struct arena *arena, const struct principal *principal);

/* Whether `list` has "*", the user's name or "@" and one of the user's groups. */
bool principal_is_listed(const struct principal *principal, struct strings list);

/* Why `name` may not name a user or a group, or NULL if it may. */
const char *principal_name_problem(const char *name);
