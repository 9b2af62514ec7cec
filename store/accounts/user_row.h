/* Steps that the operations on users share. Private to store/accounts/. */
#pragma once

#include "store/accounts/users.h"
#include "store/sqlite/sql.h"

/* The columns of a user with the alias `u`. A statement selects these first. */
#define USER_COLUMNS                                                                               \
    "u.id, u.name, u.password_hash, u.group_names, u.admin, u.disabled, u.created_at"
#define USER_WIDTH 7

struct user row_user(struct row *row, struct arena *arena);

/* store_add_user() as a step of another operation. */
enum store_result sql_add_user(struct database *database, struct arena *arena, struct user *user);
