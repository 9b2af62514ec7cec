#include "store/oauth/refusals.h"

#include "store/sql/sql.h"

#define WHAT_CHARACTERS_MAX 128
#define KEPT_SECONDS ((int64_t)24 * 3600)
#define REFUSALS_PER_USER 32

static enum store_result forget_refusal(struct database *database, void *context)
{
    const struct refusal *refusal = context;
    sql_run(database, "DELETE FROM refusal_record WHERE grant_id = ?1 AND scope = ?2",
            SQL_VALUES(sql_integer(refusal->grant_id), sql_text(refusal->scope)));
    return STORE_OK;
}

static enum store_result note_refusal(struct database *database, void *context)
{
    const struct refusal *refusal = context;
    forget_refusal(database, context);
    sql_run(database,
            "INSERT INTO refusal_record (grant_id, scope, what, at, user_id, client_id,"
            " client_name, client_kind, redirect_uri, service, binding)"
            " SELECT g.id, ?2, substr(?3, 1, CAST(?4 AS INTEGER)), ?5, g.user_id, g.client_id,"
            " c.name, c.kind, g.redirect_uri, g.service, g.binding"
            " FROM grant_record g JOIN client_record c USING (client_id)"
            /* Only the provider can widen what it allowed, so the user is not asked. */
            " WHERE g.id = ?1 AND g.user_id IS NOT NULL AND coalesce(g.flow, '') != 'id-jag'",
            SQL_VALUES(sql_integer(refusal->grant_id), sql_text(refusal->scope),
                       sql_text(refusal->what), sql_integer(WHAT_CHARACTERS_MAX),
                       sql_integer(sql_now(database))));
    sql_run(database,
            "DELETE FROM refusal_record WHERE rowid IN (SELECT rowid FROM refusal_record"
            " WHERE user_id = (SELECT user_id FROM grant_record WHERE id = ?1)"
            " ORDER BY rowid DESC LIMIT " SQL_NO_LIMIT " OFFSET ?2)",
            SQL_VALUES(sql_integer(refusal->grant_id), sql_integer(REFUSALS_PER_USER)));
    return STORE_OK;
}

static void queue(struct store *store, store_operation *operation, int64_t grant_id,
                  const char *scope, const char *what)
{
    struct arena arena = {0};
    struct refusal *refusal = arena_new(&arena, sizeof *refusal);
    refusal->grant_id = grant_id;
    refusal->scope = arena_string(&arena, scope);
    refusal->what = arena_string(&arena, what);
    store_write_tracked(store, operation, refusal, &arena);
}

void store_note_refusal_later(struct store *store, int64_t grant_id, const char *scope,
                              const char *what)
{
    queue(store, note_refusal, grant_id, scope, what);
}

void store_forget_refusal_later(struct store *store, const struct refusal *refusal)
{
    queue(store, forget_refusal, refusal->grant_id, refusal->scope, NULL);
}

struct refusal_listing {
    struct arena *arena;
    const char *user_id;
    struct refusal **first;
};

static enum store_result list_refusals(struct database *database, void *context)
{
    const struct refusal_listing *listing = context;
    struct arena *arena = listing->arena;
    *listing->first = NULL;
    for (struct row *row = sql_first(
             database,
             "SELECT grant_id, scope, what, at, client_id, client_name, client_kind, redirect_uri,"
             " service, binding,"
             " EXISTS (SELECT 1 FROM client_record WHERE client_id = r.client_id AND disabled = 0)"
             " AND EXISTS (SELECT 1 FROM token_record"
             "  WHERE grant_id = r.grant_id AND expires_at > ?2 AND used_at_ms IS NULL)"
             " FROM refusal_record r WHERE user_id = ?1 AND at > ?2 - ?3 ORDER BY rowid",
             SQL_VALUES(sql_text(listing->user_id), sql_integer(sql_now(database)),
                        sql_integer(KEPT_SECONDS)));
         row; row = sql_next(row)) {
        struct refusal *refusal = arena_new(arena, sizeof *refusal);
        *refusal = (struct refusal){
            .grant_id = row_integer(row, 0),
            .scope = row_text(row, 1, arena),
            .what = row_text(row, 2, arena),
            .at = row_integer(row, 3),
            .client_id = row_text(row, 4, arena),
            .client_name = row_text(row, 5, arena),
            .client_kind = row_text(row, 6, arena),
            .redirect_uri = row_text(row, 7, arena),
            .service = row_text(row, 8, arena),
            .binding = row_text(row, 9, arena),
            .grant_works = row_integer(row, 10),
            .next = *listing->first,
        };
        *listing->first = refusal;
    }
    return STORE_OK;
}

enum store_result store_list_refusals(struct store *store, struct arena *arena, const char *user_id,
                                      struct refusal **first)
{
    return store_read_tracked(store, list_refusals,
                              &(struct refusal_listing){arena, user_id, first});
}
