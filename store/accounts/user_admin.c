#include "store/accounts/user_admin.h"

#include "store/accounts/identities.h"
#include "store/accounts/user_row.h"
#include "store/audit/actor.h"

struct user_listing {
    struct arena *arena;
    const struct user_filter *filter;
    struct user_entry **tail;
};

static enum store_result list_users(struct database *database, void *context)
{
    struct user_listing *listing = context;
    const struct user_filter *filter = listing->filter;
    struct arena *arena = listing->arena;
    for (struct row *row = sql_first(
             database,
             "SELECT id, name, group_names, admin, disabled, created_at, password_hash IS NOT NULL,"
             " (SELECT count(*) FROM grant_record WHERE user_id = u.id),"
             " coalesce((SELECT max(last_used_at) FROM grant_record WHERE user_id = u.id"
             "  AND last_used_at > coalesce(u.last_used_at, 0)), last_used_at),"
             " EXISTS (SELECT 1 FROM factor_record WHERE user_id = u.id)"
             " FROM user_record u WHERE name > coalesce(?2, '')"
             " AND (?1 IS NULL OR instr(name || ' ' || group_names, lower(?1)) > 0)"
             " ORDER BY name LIMIT coalesce(nullif(?3, 0), " SQL_NO_LIMIT ")",
             SQL_VALUES(sql_text(filter->search), sql_text(filter->after),
                        sql_integer(filter->limit)));
         row; row = sql_next(row)) {
        struct user_entry *entry = arena_new(arena, sizeof *entry);
        *entry = (struct user_entry){
            .user.id = row_text(row, 0, arena),
            .user.name = row_text(row, 1, arena),
            .user.groups = strings_split(arena, row_text(row, 2, arena)),
            .user.admin = row_integer(row, 3),
            .user.disabled = row_integer(row, 4),
            .user.created_at = row_integer(row, 5),
            .has_password = row_integer(row, 6),
            .grants = row_integer(row, 7),
            .last_used_at = row_integer(row, 8),
            .user.has_factor = row_integer(row, 9),
        };
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_users(struct store *store, struct arena *arena,
                                   const struct user_filter *filter, struct user_entry **first)
{
    *first = NULL;
    return store_read(store, list_users, &(struct user_listing){arena, filter, first});
}

/* A statement that has nothing to change touches no row, and so leaves no audit row. */
static const struct change_rule {
    const char *sql;
    const char *event;
    bool ends_admin;
} change_rules[] = {
    [USER_DISABLE] = {"UPDATE user_record SET disabled = 1 WHERE name = ?1 AND disabled = 0",
                      "user.disabled", true},
    [USER_ENABLE] = {"UPDATE user_record SET disabled = 0 WHERE name = ?1 AND disabled = 1",
                     "user.enabled", false},
    [USER_PROMOTE] = {"UPDATE user_record SET admin = 1 WHERE name = ?1 AND admin = 0",
                      "user.promoted", false},
    [USER_DEMOTE] = {"UPDATE user_record SET admin = 0 WHERE name = ?1 AND admin = 1",
                     "user.demoted", true},
    [USER_REMOVE] = {"DELETE FROM user_record WHERE name = ?1", "user.removed", true},
};

struct change_request {
    const char *name;
    const struct change_rule *rule;
    const char *actor;
};

static bool has_admin_besides(struct database *database, const char *name)
{
    return sql_first(database,
                     "SELECT 1 FROM user_record WHERE admin = 1 AND disabled = 0"
                     " AND name IS DISTINCT FROM ?1 LIMIT 1",
                     SQL_VALUES(sql_text(name)));
}

/* The guard shares the transaction, so two admins cannot remove each other at the same moment. */
static enum store_result change_user(struct database *database, void *context)
{
    const struct change_request *request = context;
    const struct sql_value *name = SQL_VALUES(sql_text(request->name));
    if (!sql_first(database, "SELECT 1 FROM user_record WHERE name = ?1", name))
        return STORE_NOT_FOUND;
    if (request->actor && request->rule->ends_admin && !has_admin_besides(database, request->name))
        return STORE_CONFLICT;
    bool outlasts_provider =
        request->rule == &change_rules[USER_PROMOTE] && sql_keep_admin(database, request->name);
    if (sql_changes(database, request->rule->sql, name) || outlasts_provider)
        sql_audit_by(database, request->actor,
                     (struct audit_event){.event = request->rule->event, .user = request->name});
    return STORE_OK;
}

enum store_result store_change_user(struct store *store, const char *name, enum user_change change,
                                    const char *actor)
{
    return store_write_as_admin(store, actor, change_user,
                                &(struct change_request){name, &change_rules[change], actor});
}

static enum store_result has_admin(struct database *database, void *context)
{
    (void)context;
    return has_admin_besides(database, NULL) ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_has_admin(struct store *store)
{
    return store_read(store, has_admin, NULL);
}

struct strings groups_changed(struct arena *arena, struct strings held, struct strings join,
                              struct strings leave)
{
    const char **names = arena_array(arena, held.count + join.count, sizeof *names);
    struct strings groups = {names, 0};
    for (size_t i = 0; i < held.count; i++)
        if (!strings_contain(leave, held.items[i]) || strings_contain(join, held.items[i]))
            names[groups.count++] = held.items[i];
    for (size_t i = 0; i < join.count; i++)
        if (!strings_contain(groups, join.items[i]))
            names[groups.count++] = join.items[i];
    return groups;
}

struct group_request {
    struct arena arena;
    const char *name;
    struct strings join;
    struct strings leave;
    const char *actor;
};

static enum store_result change_groups(struct database *database, void *context)
{
    struct group_request *request = context;
    struct arena *arena = &request->arena;
    struct row *row = sql_first(database, "SELECT group_names FROM user_record WHERE name = ?1",
                                SQL_VALUES(sql_text(request->name)));
    if (!row)
        return STORE_NOT_FOUND;
    struct strings held = strings_split(arena, row_text(row, 0, arena));
    const char *groups =
        strings_join(arena, groups_changed(arena, held, request->join, request->leave), " ");
    bool outlasts_provider = sql_keep_groups(database, request->name, request->join);
    if (sql_changes(database,
                    "UPDATE user_record SET group_names = ?2 WHERE name = ?1 AND group_names != ?2",
                    SQL_VALUES(sql_text(request->name), sql_text(groups))) ||
        outlasts_provider)
        sql_audit_by(database, request->actor,
                     (struct audit_event){
                         .event = "user.groups_changed",
                         .user = request->name,
                         .detail = arena_format(arena, "now in %s", *groups ? groups : "no group"),
                     });
    return STORE_OK;
}

enum store_result store_change_groups(struct store *store, const char *name, struct strings join,
                                      struct strings leave, const char *actor)
{
    struct group_request request = {.name = name, .join = join, .leave = leave, .actor = actor};
    enum store_result result = store_write_as_admin(store, actor, change_groups, &request);
    arena_free(&request.arena);
    return result;
}

struct password_request {
    const struct user *user;
    const char *hash;
    const char *actor;
};

static enum store_result set_password(struct database *database, void *context)
{
    const struct password_request *request = context;
    const struct user *user = request->user;
    if (!sql_changes(
            database,
            "UPDATE user_record SET password_hash = ?3"
            " WHERE id = ?1 AND password_hash IS NOT DISTINCT FROM ?2",
            SQL_VALUES(sql_text(user->id), sql_text(user->password_hash), sql_text(request->hash))))
        return STORE_NOT_FOUND;
    /* Whoever guessed at codes knew the old password, and is shut out now. */
    sql_lift_code_throttle(database, user->name);
    sql_audit_by(database, request->actor,
                 (struct audit_event){.event = "password.changed", .user = user->name});
    return STORE_OK;
}

enum store_result store_set_password(struct store *store, const struct user *user, const char *hash,
                                     const char *actor)
{
    return store_write(store, set_password, &(struct password_request){user, hash, actor});
}
