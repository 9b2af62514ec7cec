#include "store/accounts/resets.h"

#include "core/crypto/random.h"
#include "store/accounts/user_row.h"
#include "store/audit/actor.h"

/* A password would let an account from single sign-on in after the provider has turned it away. */
const char *reset_problem(const struct user *user)
{
    if (!user->password_hash)
        return "the account signs in through the identity provider, and has no password";
    return user->disabled ? "the account is disabled; enable it first" : NULL;
}

struct creation {
    struct arena *arena;
    const struct reset *reset;
    struct digest hash;
};

static enum store_result create_reset(struct database *database, void *context)
{
    const struct creation *creation = context;
    const struct reset *reset = creation->reset;
    struct row *row =
        sql_first(database, "SELECT " USER_COLUMNS " FROM user_record u WHERE u.name = ?1",
                  SQL_VALUES(sql_text(reset->name)));
    struct user user = row ? row_user(row, creation->arena) : (struct user){0};
    if (reset_problem(&user))
        return STORE_NOT_FOUND;
    sql_run(database, "DELETE FROM reset_record WHERE user_name = ?1",
            SQL_VALUES(sql_text(user.name)));
    sql_run(database,
            "INSERT INTO reset_record (user_name, hash, maker, expires_at) VALUES (?1, ?2, ?3, ?4)",
            SQL_VALUES(sql_text(user.name), sql_digest(&creation->hash), sql_text(reset->maker),
                       sql_integer(sql_now(database) + RESET_SECONDS)));
    struct audit_event event = {.event = "reset.created", .user = user.name};
    sql_audit_by(database, reset->maker, event);
    if (reset->clears_factors)
        sql_clear_factors(database, user.name, reset->maker);
    return STORE_OK;
}

enum store_result store_create_reset(struct store *store, struct arena *arena,
                                     const struct reset *reset, const char **token)
{
    *token = random_secret(arena, "");
    struct creation creation = {arena, reset, digest_of(slice_of(*token))};
    return store_write_as_admin(store, reset->maker, create_reset, &creation);
}

struct link_use {
    struct arena *arena;
    const struct digest *hash;
    struct user *user;
    const char *maker;
};

static enum store_result find_reset(struct database *database, void *context)
{
    struct link_use *use = context;
    struct row *row = sql_first(database,
                                "SELECT " USER_COLUMNS ", r.maker FROM reset_record r"
                                " JOIN user_record u ON u.name = r.user_name"
                                " WHERE r.hash = ?1 AND r.expires_at > ?2",
                                SQL_VALUES(sql_digest(use->hash), sql_integer(sql_now(database))));
    if (!row)
        return STORE_NOT_FOUND;
    *use->user = row_user(row, use->arena);
    use->maker = row_text(row, USER_WIDTH, use->arena);
    return STORE_OK;
}

enum store_result store_find_reset(struct store *store, struct arena *arena,
                                   const struct digest *hash, struct user *user)
{
    struct link_use use = {.arena = arena, .hash = hash, .user = user};
    return store_read(store, find_reset, &use);
}

/* With the password's change, triggers end the link, the user's sessions and pending codes. */
static enum store_result use_reset(struct database *database, void *context)
{
    const struct link_use *use = context;
    struct user *user = use->user;
    const char *password_hash = user->password_hash;
    if (find_reset(database, context) != STORE_OK)
        return STORE_NOT_FOUND;
    user->password_hash = password_hash;
    sql_run(database, "UPDATE user_record SET password_hash = ?2 WHERE id = ?1",
            SQL_VALUES(sql_text(user->id), sql_text(user->password_hash)));
    sql_lift_code_throttle(database, user->name);
    struct audit_event event = {.event = "password.changed", .user = user->name};
    event.detail =
        arena_format(use->arena, "with a reset link made %s", actor_phrase(use->arena, use->maker));
    sql_audit(database, &event);
    return STORE_OK;
}

enum store_result store_use_reset(struct store *store, struct arena *arena,
                                  const struct digest *hash, struct user *user)
{
    struct link_use use = {.arena = arena, .hash = hash, .user = user};
    return store_write(store, use_reset, &use);
}
