/* Steps that the operations on users share. Private to store/accounts/. */
#pragma once

#include "store/accounts/users.h"
#include "store/sql/sql.h"

/* The columns of a user with the alias `u`. A statement selects these first. */
#define USER_COLUMNS                                                                               \
    "u.id, u.name, u.password_hash, u.group_names, u.admin, u.disabled, u.created_at,"             \
    " EXISTS (SELECT 1 FROM factor_record WHERE user_id = u.id)"
#define USER_WIDTH 8

struct user row_user(struct row *row, struct arena *arena);

/* store_add_user() as a step of another operation. */
enum store_result sql_add_user(struct database *database, struct arena *arena, struct user *user);

/* store_clear_factors() as a step of another operation. */
void sql_clear_factors(struct database *database, const char *user_name, const char *actor);

/* Forgets the user's wrong second-factor codes. */
void sql_lift_code_throttle(struct database *database, const char *user_name);

/* Uses the proof up. False if it is wrong, was used before or is throttled. */
struct factor_proof;
bool sql_use_proof(struct database *database, const struct user *user, struct factor_proof *proof);

/* `held` without `leave` and with `join`. A group in both of those is joined. */
struct strings groups_changed(struct arena *arena, struct strings held, struct strings join,
                              struct strings leave);
