#include "store/accounts/users.h"

#include "core/crypto/random.h"
#include "store/accounts/user_row.h"
#include "store/audit/audit.h"

#define SELECT_USER "SELECT " USER_COLUMNS " FROM user_record u"

struct user_request {
    struct arena *arena;
    struct user *user;
    const char *sql;
    const char *key;
};

enum store_result sql_add_user(struct database *database, struct arena *arena, struct user *user)
{
    user->id = random_id(arena, "");
    user->created_at = sql_now(database);
    if (!sql_changes(
            database,
            "INSERT INTO user_record (id, name, password_hash, group_names, admin, created_at)"
            " SELECT ?1, ?2, ?3, ?4, ?5, ?6"
            " WHERE NOT EXISTS (SELECT 1 FROM retired_name WHERE name = ?2)"
            " ON CONFLICT DO NOTHING",
            SQL_VALUES(sql_text(user->id), sql_text(user->name), sql_text(user->password_hash),
                       sql_text(strings_join(arena, user->groups, " ")), sql_integer(user->admin),
                       sql_integer(user->created_at))))
        return STORE_CONFLICT;
    sql_audit(database, &(struct audit_event){.event = "user.added",
                                              .user = user->name,
                                              .detail = user->admin ? "as an admin" : NULL});
    return STORE_OK;
}

static enum store_result add_user(struct database *database, void *context)
{
    const struct user_request *request = context;
    return sql_add_user(database, request->arena, request->user);
}

enum store_result store_add_user(struct store *store, struct arena *arena, struct user *user)
{
    return store_write(store, add_user, &(struct user_request){.arena = arena, .user = user});
}

struct user row_user(struct row *row, struct arena *arena)
{
    return (struct user){
        .id = row_text(row, 0, arena),
        .name = row_text(row, 1, arena),
        .password_hash = row_text(row, 2, arena),
        .groups = strings_split(arena, row_text(row, 3, arena)),
        .admin = row_integer(row, 4),
        .disabled = row_integer(row, 5),
        .created_at = row_integer(row, 6),
        .has_factor = row_integer(row, 7),
    };
}

static enum store_result find_user(struct database *database, void *context)
{
    const struct user_request *request = context;
    struct row *row = sql_first(database, request->sql, SQL_VALUES(sql_text(request->key)));
    if (!row)
        return STORE_NOT_FOUND;
    *request->user = row_user(row, request->arena);
    return STORE_OK;
}

enum store_result store_find_user(struct store *store, struct arena *arena, const char *name,
                                  struct user *user)
{
    return store_read(store, find_user,
                      &(struct user_request){arena, user, SELECT_USER " WHERE name = ?1", name});
}

enum store_result store_find_user_by_id(struct store *store, struct arena *arena, const char *id,
                                        struct user *user)
{
    return store_read(store, find_user,
                      &(struct user_request){arena, user, SELECT_USER " WHERE id = ?1", id});
}

static enum store_result has_users(struct database *database, void *context)
{
    (void)context;
    return sql_first(database, "SELECT 1 FROM user_record LIMIT 1", NULL) ? STORE_OK
                                                                          : STORE_NOT_FOUND;
}

enum store_result store_has_users(struct store *store)
{
    return store_read(store, has_users, NULL);
}

struct principal user_principal(const struct user *user, const char *client_id)
{
    return (struct principal){user->id, user->name, client_id, user->groups, user->admin};
}
