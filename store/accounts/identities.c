#include "store/accounts/identities.h"

#include "store/accounts/invitations.h"
#include "store/accounts/user_row.h"
#include "store/audit/audit.h"

struct account {
    struct arena *arena;
    const struct identity *identity;
    struct strings names;
    struct user *user;
    /* What the user holds by the provider's word alone, and so what the provider can take back. */
    struct strings provider_groups;
    bool provider_admin;
    const char *email;
};

static bool find_account(struct database *database, struct account *account)
{
    struct arena *arena = account->arena;
    struct row *row = sql_first(
        database,
        "SELECT " USER_COLUMNS ", i.group_names, i.admin, i.email"
        " FROM identity_record i JOIN user_record u ON u.id = i.user_id"
        " WHERE i.issuer = ?1 AND i.subject = ?2",
        SQL_VALUES(sql_text(account->identity->issuer), sql_text(account->identity->subject)));
    if (!row)
        return false;
    *account->user = row_user(row, arena);
    account->provider_groups = strings_split(arena, row_text(row, USER_WIDTH, arena));
    account->provider_admin = row_integer(row, USER_WIDTH + 1);
    account->email = row_text(row, USER_WIDTH + 2, arena);
    return true;
}

static enum store_result find_identity(struct database *database, void *account)
{
    return find_account(database, account) ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_find_identity(struct store *store, struct arena *arena,
                                      struct identity *identity, struct user *user)
{
    struct account account = {.arena = arena, .identity = identity, .user = user};
    enum store_result result = store_read(store, find_identity, &account);
    identity->email = account.email;
    return result;
}

static bool add_account(struct database *database, struct account *account)
{
    for (size_t i = 0; i < account->names.count; i++) {
        *account->user = (struct user){.name = account->names.items[i]};
        if (sql_is_invited(database, account->user->name) ||
            sql_add_user(database, account->arena, account->user) != STORE_OK)
            continue;
        sql_run(database,
                "INSERT INTO identity_record (issuer, subject, user_id) VALUES (?1, ?2, ?3)",
                SQL_VALUES(sql_text(account->identity->issuer),
                           sql_text(account->identity->subject), sql_text(account->user->id)));
        return true;
    }
    return false;
}

/* Of the groups that the provider now grants, those that no administrator gave. */
static struct strings updated_provider_groups(const struct account *account)
{
    struct strings granted = account->identity->groups;
    const char **names = arena_array(account->arena, granted.count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < granted.count; i++)
        if (!strings_contain(account->user->groups, granted.items[i]) ||
            strings_contain(account->provider_groups, granted.items[i]))
            names[count++] = granted.items[i];
    return (struct strings){names, count};
}

static void apply_provider_roles(struct database *database, const struct account *account)
{
    const struct identity *identity = account->identity;
    struct user *user = account->user;
    struct strings provider_groups = updated_provider_groups(account);
    bool was_promoted = user->admin && !account->provider_admin;
    user->groups =
        groups_changed(account->arena, user->groups, identity->groups, account->provider_groups);
    user->admin = identity->admin || was_promoted;
    const char *groups = strings_join(account->arena, user->groups, " ");
    sql_run(database, "UPDATE identity_record SET group_names = ?2, admin = ?3 WHERE user_id = ?1",
            SQL_VALUES(sql_text(user->id),
                       sql_text(strings_join(account->arena, provider_groups, " ")),
                       sql_integer(identity->admin && !was_promoted)));
    if (!sql_changes(database,
                     "UPDATE user_record SET group_names = ?2, admin = ?3"
                     " WHERE id = ?1 AND (group_names, admin) != (?2, ?3)",
                     SQL_VALUES(sql_text(user->id), sql_text(groups), sql_integer(user->admin))))
        return;
    const char *detail =
        arena_format(account->arena, "by single sign-on: %s; groups: %s",
                     user->admin ? "admin" : "no admin", *groups ? groups : "none");
    sql_audit(database,
              &(struct audit_event){.event = "user.changed", .user = user->name, .detail = detail});
}

static enum store_result provision(struct database *database, void *context)
{
    struct account *account = context;
    if (!find_account(database, account) && !add_account(database, account))
        return STORE_CONFLICT;
    apply_provider_roles(database, account);
    sql_run(database, "UPDATE identity_record SET email = ?2, signed_in_at = ?3 WHERE user_id = ?1",
            SQL_VALUES(sql_text(account->user->id), sql_text(account->identity->email),
                       sql_integer(sql_now(database))));
    return STORE_OK;
}

enum store_result store_provision_identity(struct store *store, struct arena *arena,
                                           const struct identity *identity, struct strings names,
                                           struct user *user)
{
    struct account account = {.arena = arena, .identity = identity, .names = names, .user = user};
    return store_write(store, provision, &account);
}

static enum store_result deprovision(struct database *database, void *context)
{
    struct account *account = context;
    if (!find_account(database, account))
        return STORE_NOT_FOUND;
    apply_provider_roles(database, account);
    sql_run(database, "UPDATE identity_record SET email = ?2 WHERE user_id = ?1",
            SQL_VALUES(sql_text(account->user->id), sql_text(account->identity->email)));
    const struct sql_value *user = SQL_VALUES(sql_text(account->user->id));
    sql_run(database,
            "INSERT INTO audit_record (at, event, \"user\", client_id, service, detail)"
            " SELECT ?3, 'grant.revoked', ?2, client_id, service,"
            " 'grant ' || id || ': no longer admitted by single sign-on'"
            " FROM grant_record WHERE user_id = ?1",
            SQL_VALUES(sql_text(account->user->id), sql_text(account->user->name),
                       sql_integer(sql_now(database))));
    sql_run(database, "DELETE FROM grant_record WHERE user_id = ?1", user);
    sql_run(database, "DELETE FROM code_record WHERE grant_id IS NULL AND user_id = ?1", user);
    sql_run(database, "DELETE FROM browser_session_record WHERE user_id = ?1", user);
    sql_run(database, "DELETE FROM invitation_record WHERE inviter = ?1",
            SQL_VALUES(sql_text(account->user->name)));
    sql_run(database, "DELETE FROM reset_record WHERE maker = ?1 OR user_name = ?1",
            SQL_VALUES(sql_text(account->user->name)));
    return STORE_OK;
}

enum store_result store_deprovision_identity(struct store *store, struct arena *arena,
                                             const char *issuer, const char *subject,
                                             const char *email, struct user *user)
{
    struct identity no_roles = {.issuer = issuer, .subject = subject, .email = email};
    struct account account = {.arena = arena, .identity = &no_roles, .user = user};
    return store_write(store, deprovision, &account);
}

bool sql_keep_admin(struct database *database, const char *name)
{
    return sql_changes(
        database,
        "UPDATE identity_record SET admin = 0"
        " WHERE admin = 1 AND user_id = (SELECT id FROM user_record WHERE name = ?1)",
        SQL_VALUES(sql_text(name)));
}

bool sql_keep_groups(struct database *database, const char *name, struct strings groups)
{
    int64_t kept = 0;
    for (size_t i = 0; i < groups.count; i++)
        kept += sql_changes(
            database,
            "UPDATE identity_record"
            " SET group_names = trim(replace(' ' || group_names || ' ', ' ' || ?2 || ' ', ' '))"
            " WHERE instr(' ' || group_names || ' ', ' ' || ?2 || ' ') > 0"
            " AND user_id = (SELECT id FROM user_record WHERE name = ?1)",
            SQL_VALUES(sql_text(name), sql_text(groups.items[i])));
    return kept > 0;
}
