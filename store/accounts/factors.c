#include "store/accounts/factors.h"

#include "store/accounts/user_row.h"
#include "store/audit/actor.h"

#define SELECT_FACTOR                                                                              \
    "SELECT id, user_id, kind, key_text, counter, created_at, last_used_at, label, credential_id," \
    " rp_id, verifies_user FROM factor_record"

#define USER_ID_OF_NAME "(SELECT id FROM user_record WHERE name = ?1)"

static const char *const kind_names[] = {[FACTOR_TOTP] = "totp", [FACTOR_PASSKEY] = "passkey"};

static struct factor row_factor(struct row *row, struct arena *arena)
{
    bool is_totp = text_equal(row_text(row, 2, arena), kind_names[FACTOR_TOTP]);
    return (struct factor){
        .id = row_text(row, 0, arena),
        .user_id = row_text(row, 1, arena),
        .kind = is_totp ? FACTOR_TOTP : FACTOR_PASSKEY,
        .key = row_text(row, 3, arena),
        .counter = row_integer(row, 4),
        .created_at = row_integer(row, 5),
        .last_used_at = row_integer(row, 6),
        .label = row_text(row, 7, arena),
        .credential_id = row_text(row, 8, arena),
        .rp_id = row_text(row, 9, arena),
        .verifies_user = row_integer(row, 10),
    };
}

struct factor_search {
    struct arena *arena;
    const char *key;
    struct factor_list *list;
    struct factor *found;
};

static enum store_result list_factors(struct database *database, void *context)
{
    const struct factor_search *search = context;
    const struct sql_value *user = SQL_VALUES(sql_text(search->key));
    struct factor **tail = &search->list->first;
    for (struct row *row =
             sql_first(database, SELECT_FACTOR " WHERE user_id = ?1 ORDER BY created_at, id", user);
         row; row = sql_next(row)) {
        *tail = arena_new(search->arena, sizeof **tail);
        **tail = row_factor(row, search->arena);
        tail = &(*tail)->next;
    }
    search->list->recovery_codes =
        sql_scalar(database, "SELECT count(*) FROM recovery_code_record WHERE user_id = ?1", user);
    return STORE_OK;
}

enum store_result store_list_factors(struct store *store, struct arena *arena, const char *user_id,
                                     struct factor_list *list)
{
    *list = (struct factor_list){0};
    return store_read(store, list_factors, &(struct factor_search){arena, user_id, list, NULL});
}

static enum store_result find_passkey(struct database *database, void *context)
{
    const struct factor_search *search = context;
    struct row *row = sql_first(database, SELECT_FACTOR " WHERE credential_id = ?1",
                                SQL_VALUES(sql_text(search->key)));
    if (!row)
        return STORE_NOT_FOUND;
    *search->found = row_factor(row, search->arena);
    return STORE_OK;
}

enum store_result store_find_passkey(struct store *store, struct arena *arena,
                                     const char *credential_id, struct factor *passkey)
{
    struct factor_search search = {.arena = arena, .key = credential_id, .found = passkey};
    return store_read(store, find_passkey, &search);
}

static enum store_result has_passkeys(struct database *database, void *context)
{
    const struct factor_search *search = context;
    struct row *row = sql_first(database, "SELECT 1 FROM factor_record WHERE rp_id = ?1 LIMIT 1",
                                SQL_VALUES(sql_text(search->key)));
    return row ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_has_passkeys(struct store *store, const char *rp_id)
{
    return store_read(store, has_passkeys, &(struct factor_search){.key = rp_id});
}

struct factor_change {
    struct arena arena;
    struct factor_owner owner;
    store_operation *apply;
    struct audit_event audit;
    const struct factor *factor;
    const struct recovery_hashes *recovery;
    const char *id;
    bool needs_one;
};

static const char *describe(struct arena *arena, const struct factor *factor)
{
    if (factor->kind == FACTOR_TOTP)
        return "authenticator app";
    return factor->label ? arena_format(arena, "passkey \"%s\"", factor->label) : "passkey";
}

static int64_t count_factors(struct database *database, const char *user_id)
{
    return sql_scalar(database, "SELECT count(*) FROM factor_record WHERE user_id = ?1",
                      SQL_VALUES(sql_text(user_id)));
}

/* With NULL, the user is left with none. */
static void set_recovery_codes(struct database *database, const char *user_id,
                               const struct recovery_hashes *recovery)
{
    sql_run(database, "DELETE FROM recovery_code_record WHERE user_id = ?1",
            SQL_VALUES(sql_text(user_id)));
    for (size_t i = 0; recovery && i < RECOVERY_CODES; i++)
        sql_run(database, "INSERT INTO recovery_code_record (user_id, hash) VALUES (?1, ?2)",
                SQL_VALUES(sql_text(user_id), sql_digest(&recovery->items[i])));
}

static enum store_result change_as_owner(struct database *database, void *context)
{
    struct factor_change *change = context;
    const struct user *user = change->owner.user;
    const struct sql_value *session =
        SQL_VALUES(sql_text(user->id), sql_digest(change->owner.session));
    if (!sql_first(database,
                   "SELECT 1 FROM browser_session_record WHERE user_id = ?1 AND hash = ?2",
                   session))
        return STORE_NOT_FOUND;
    enum store_result result = change->apply(database, change);
    if (result != STORE_OK)
        return result;
    sql_run(database, "DELETE FROM browser_session_record WHERE user_id = ?1 AND hash != ?2",
            session);
    change->audit.user = user->name;
    sql_audit_by(database, user->name, change->audit);
    return STORE_OK;
}

static enum store_result write_change(struct store *store, struct factor_change change)
{
    enum store_result result = store_write(store, change_as_owner, &change);
    arena_free(&change.arena);
    return result;
}

static enum store_result add_factor(struct database *database, void *context)
{
    struct factor_change *change = context;
    const struct factor *factor = change->factor;
    const char *user_id = change->owner.user->id;
    const struct sql_value *alike =
        SQL_VALUES(sql_text(user_id), sql_text(kind_names[factor->kind]));
    if (factor->kind == FACTOR_TOTP)
        sql_run(database, "DELETE FROM factor_record WHERE user_id = ?1 AND kind = ?2", alike);
    if (sql_scalar(database, "SELECT count(*) FROM factor_record WHERE user_id = ?1 AND kind = ?2",
                   alike) >= PASSKEYS_PER_USER)
        return STORE_CONFLICT;
    if (!sql_changes(database,
                     "INSERT INTO factor_record (id, user_id, kind, key_text, counter, created_at,"
                     " label, credential_id, rp_id, verifies_user)"
                     " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO NOTHING",
                     SQL_VALUES(sql_text(factor->id), sql_text(user_id),
                                sql_text(kind_names[factor->kind]), sql_text(factor->key),
                                sql_integer(factor->counter), sql_integer(sql_now(database)),
                                sql_text(factor->label), sql_text(factor->credential_id),
                                sql_text(factor->rp_id), sql_integer(factor->verifies_user))))
        return STORE_CONFLICT;
    if (change->recovery)
        set_recovery_codes(database, user_id, change->recovery);
    change->audit.event = "factor.added";
    change->audit.detail = describe(&change->arena, factor);
    return STORE_OK;
}

enum store_result store_add_factor(struct store *store, struct factor_owner owner,
                                   const struct factor *factor,
                                   const struct recovery_hashes *recovery)
{
    struct factor_change change = {
        .owner = owner,
        .apply = add_factor,
        .factor = factor,
        .recovery = recovery,
    };
    return write_change(store, change);
}

static enum store_result remove_factor(struct database *database, void *context)
{
    struct factor_change *change = context;
    const char *user_id = change->owner.user->id;
    struct row *row = sql_first(database, SELECT_FACTOR " WHERE id = ?1 AND user_id = ?2",
                                SQL_VALUES(sql_text(change->id), sql_text(user_id)));
    if (!row)
        return STORE_NOT_FOUND;
    struct factor factor = row_factor(row, &change->arena);
    bool is_last = count_factors(database, user_id) == 1;
    if (is_last && change->needs_one)
        return STORE_CONFLICT;
    sql_run(database, "DELETE FROM factor_record WHERE id = ?1", SQL_VALUES(sql_text(factor.id)));
    if (is_last)
        set_recovery_codes(database, user_id, NULL);
    change->audit.event = "factor.removed";
    change->audit.detail = describe(&change->arena, &factor);
    return STORE_OK;
}

enum store_result store_remove_factor(struct store *store, struct factor_owner owner,
                                      const char *id, bool needs_one)
{
    struct factor_change change = {
        .owner = owner,
        .apply = remove_factor,
        .id = id,
        .needs_one = needs_one,
    };
    return write_change(store, change);
}

static enum store_result replace_recovery_codes(struct database *database, void *context)
{
    struct factor_change *change = context;
    if (count_factors(database, change->owner.user->id) == 0)
        return STORE_NOT_FOUND;
    set_recovery_codes(database, change->owner.user->id, change->recovery);
    change->audit.event = "recovery_codes.replaced";
    return STORE_OK;
}

enum store_result store_replace_recovery_codes(struct store *store, struct factor_owner owner,
                                               const struct recovery_hashes *recovery)
{
    struct factor_change change = {
        .owner = owner,
        .apply = replace_recovery_codes,
        .recovery = recovery,
    };
    return write_change(store, change);
}

void sql_clear_factors(struct database *database, const char *user_name, const char *actor)
{
    const struct sql_value *name = SQL_VALUES(sql_text(user_name));
    if (!sql_changes(database, "DELETE FROM factor_record WHERE user_id = " USER_ID_OF_NAME, name))
        return;
    sql_run(database, "DELETE FROM recovery_code_record WHERE user_id = " USER_ID_OF_NAME, name);
    sql_run(database, "DELETE FROM browser_session_record WHERE user_id = " USER_ID_OF_NAME, name);
    sql_lift_code_throttle(database, user_name);
    struct audit_event event = {.event = "factor.removed", .user = user_name, .detail = "all"};
    sql_audit_by(database, actor, event);
}

struct clearing {
    const char *user_name;
    const char *actor;
};

static enum store_result clear_factors(struct database *database, void *context)
{
    const struct clearing *clearing = context;
    sql_clear_factors(database, clearing->user_name, clearing->actor);
    return STORE_OK;
}

enum store_result store_clear_factors(struct store *store, const char *user_name, const char *actor)
{
    return store_write_as_admin(store, actor, clear_factors, &(struct clearing){user_name, actor});
}
