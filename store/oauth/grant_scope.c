#include "store/oauth/grant_scope.h"

#include "store/audit/actor.h"
#include "store/oauth/grant_row.h"

/* Expressions for a column of scope names, given one name as ?2. */
#define HOLDS(column) " instr(' ' || " column " || ' ', ' ' || ?2 || ' ') > 0"
#define WITH(column)                                                                               \
    " CASE WHEN" HOLDS(column) " THEN " column " ELSE ltrim(" column " || ' ' || ?2) END"
#define WITHOUT(column) " trim(replace(' ' || " column " || ' ', ' ' || ?2 || ' ', ' '))"

#define WIDER_SCOPE " scope =" WITH("scope")
#define WIDER_ADDED_SCOPE " added_scope =" WITH("added_scope")
#define NARROWER_SCOPE " scope =" WITHOUT("scope")
#define NARROWER_ADDED_SCOPE " added_scope =" WITHOUT("added_scope")

static void add_scope(struct database *database, int64_t grant_id, const char *name)
{
    const struct sql_value *values = SQL_VALUES(sql_integer(grant_id), sql_text(name));
    sql_run(database, "UPDATE grant_record SET" WIDER_SCOPE "," WIDER_ADDED_SCOPE " WHERE id = ?1",
            values);
    sql_run(database, "UPDATE token_record SET" WIDER_SCOPE " WHERE grant_id = ?1", values);
}

static void remove_scope(struct database *database, int64_t grant_id, const char *name)
{
    const struct sql_value *values = SQL_VALUES(sql_integer(grant_id), sql_text(name));
    sql_run(database,
            "UPDATE grant_record SET" NARROWER_SCOPE "," NARROWER_ADDED_SCOPE " WHERE id = ?1",
            values);
    sql_run(database, "UPDATE token_record SET" NARROWER_SCOPE " WHERE grant_id = ?1", values);
}

static void audit_change(struct database *database, struct arena *arena, const char *event,
                         const struct grant *grant, const char *scope)
{
    const char *actor = actor_phrase(arena, grant->principal.user_name);
    sql_audit_grant(database, event, grant, arena_format(arena, "%s, %s", scope, actor));
}

struct widening_write {
    struct arena arena;
    const struct widening *widening;
};

static enum store_result widen_grant(struct database *database, void *context)
{
    struct widening_write *write = context;
    const struct widening *widening = write->widening;
    struct arena *arena = &write->arena;
    struct row *row =
        sql_first(database,
                  "SELECT g.id, " GRANT_COLUMNS ", g.added_scope"
                  " FROM grant_record g JOIN user_record u ON u.id = g.user_id"
                  " JOIN client_record c ON c.client_id = g.client_id"
                  " WHERE g.id = ?1 AND g.user_id = ?2 AND g.binding = ?3"
                  " AND u.disabled = 0 AND c.disabled = 0",
                  SQL_VALUES(sql_integer(widening->grant_id), sql_text(widening->user_id),
                             sql_text(widening->binding)));
    if (!row)
        return STORE_NOT_FOUND;
    struct grant grant = row_grant(row, arena);
    struct strings added = strings_split(arena, row_text(row, GRANT_WIDTH, arena));
    struct strings names = strings_split(arena, widening->scope);
    if (!sql_changes(database, "DELETE FROM refusal_record WHERE grant_id = ?1 AND scope = ?2",
                     SQL_VALUES(sql_integer(grant.id), sql_text(widening->scope))) &&
        !widening->is_offer)
        return strings_contain_all(added, names) ? STORE_OK : STORE_NOT_FOUND;

    for (size_t i = 0; i < names.count; i++)
        add_scope(database, grant.id, names.items[i]);
    audit_change(database, arena, "grant.widened", &grant, widening->scope);
    return STORE_OK;
}

enum store_result store_widen_grant(struct store *store, const struct widening *widening)
{
    struct widening_write write = {.widening = widening};
    enum store_result result = store_write(store, widen_grant, &write);
    arena_free(&write.arena);
    return result;
}

void sql_withdraw_scope(struct database *database, struct arena *arena,
                        const struct approval *approval, const char *name)
{
    const struct sql_value *values =
        SQL_VALUES(sql_text(approval->user_id), sql_text(name), sql_text(approval->client_id),
                   sql_text(approval->service));
    sql_run(database,
            "DELETE FROM code_record WHERE grant_id IS NULL"
            " AND user_id = ?1 AND client_id = ?3 AND service = ?4 AND" HOLDS("scope"),
            values);
    for (struct row *row;
         (row = sql_first(database,
                          "SELECT g.id, " GRANT_COLUMNS
                          " FROM grant_record g JOIN user_record u ON u.id = g.user_id"
                          " WHERE g.user_id = ?1 AND g.client_id = ?3 AND g.service = ?4"
                          " AND" HOLDS("g.scope") " LIMIT 1",
                          values));) {
        struct grant grant = row_grant(row, arena);
        remove_scope(database, grant.id, name);
        audit_change(database, arena, "grant.narrowed", &grant, name);
    }
}
