#include "store/oauth/grants.h"

#include "store/audit/audit.h"
#include "store/oauth/grant_row.h"

#include <inttypes.h>

struct grant row_grant(struct row *row, struct arena *arena)
{
    return (struct grant){
        .id = row_integer(row, 0),
        .principal.user_id = row_text(row, 1, arena),
        .principal.user_name = row_text(row, 2, arena),
        .principal.client_id = row_text(row, 3, arena),
        .principal.groups = strings_split(arena, row_text(row, 4, arena)),
        .principal.admin = row_integer(row, 5),
        .service = row_text(row, 6, arena),
        .binding = row_text(row, 7, arena),
        .scope = row_text(row, 8, arena),
    };
}

void sql_audit_grant(struct database *database, const char *event, const struct grant *grant,
                     const char *what)
{
    struct arena arena = {0};
    const char *detail = arena_format(&arena, "grant %" PRId64 ": %s", grant->id, what);
    sql_audit(database, &(struct audit_event){event, grant->principal.user_name,
                                              grant->principal.client_id, grant->service, detail});
    arena_free(&arena);
}

void sql_end_grant(struct database *database, const struct grant *grant, const char *reason)
{
    sql_run(database, "DELETE FROM grant_record WHERE id = ?1", SQL_VALUES(sql_integer(grant->id)));
    sql_audit_grant(database, "grant.revoked", grant, reason);
}

struct grant_query {
    struct arena *arena;
    const struct token_hashes *token;
    struct grant *grant;
};

/* Selects GRANT_WIDTH columns, then whether the user is disabled, then the added scopes. */
static struct row *refresh_grant_row(struct database *database, const struct token_hashes *token)
{
    return sql_first(database,
                     "SELECT g.id, " GRANT_COLUMNS ", u.disabled, g.added_scope"
                     " FROM grant_record g JOIN user_record u ON u.id = g.user_id"
                     " WHERE g.id = coalesce("
                     "  (SELECT id FROM grant_record WHERE family = ?2),"
                     "  (SELECT grant_id FROM token_record WHERE hash = ?1 AND kind = 'refresh'))",
                     SQL_VALUES(sql_digest(&token->hash), sql_digest(token->family)));
}

static enum store_result find_refresh_grant(struct database *database, void *context)
{
    const struct grant_query *query = context;
    struct row *row = refresh_grant_row(database, query->token);
    if (!row || row_integer(row, GRANT_WIDTH))
        return STORE_NOT_FOUND;
    *query->grant = row_grant(row, query->arena);
    query->grant->added_scope = row_text(row, GRANT_WIDTH + 1, query->arena);
    return STORE_OK;
}

enum store_result store_find_refresh_grant(struct store *store, struct arena *arena,
                                           const struct token_hashes *token, struct grant *grant)
{
    return store_read(store, find_refresh_grant, &(struct grant_query){arena, token, grant});
}

struct revocation {
    struct arena arena;
    const struct token_hashes *token;
    const char *client_id;
    struct grant grant;
    bool is_refresh;
};

static struct row *access_grant_row(struct database *database, const struct digest *hash)
{
    return sql_first(database,
                     "SELECT g.id, " GRANT_COLUMNS
                     " FROM token_record t JOIN grant_record g ON g.id = t.grant_id"
                     " LEFT JOIN user_record u ON u.id = g.user_id WHERE t.hash = ?1",
                     SQL_VALUES(sql_digest(hash)));
}

static enum store_result find_revocable(struct database *database, void *context)
{
    struct revocation *revocation = context;
    struct row *of_refresh = refresh_grant_row(database, revocation->token);
    struct row *row =
        of_refresh ? of_refresh : access_grant_row(database, &revocation->token->hash);
    if (!row)
        return STORE_NOT_FOUND;
    revocation->is_refresh = of_refresh != NULL;
    revocation->grant = row_grant(row, &revocation->arena);
    return text_equal(revocation->grant.principal.client_id, revocation->client_id)
               ? STORE_OK
               : STORE_CONFLICT;
}

static enum store_result revoke_for_client(struct database *database, void *context)
{
    const struct revocation *revocation = context;
    const struct digest *hash = &revocation->token->hash;
    const struct grant *grant = &revocation->grant;
    enum store_result found = find_revocable(database, context);
    if (found != STORE_OK)
        return found;

    if (revocation->is_refresh) {
        sql_end_grant(database, grant, "by its client");
    } else {
        /* Revoking a grant's last live token revokes the grant. */
        sql_run(
            database,
            "DELETE FROM grant_record WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM token_record"
            " WHERE grant_id = ?1 AND hash != ?2 AND expires_at > ?3 AND used_at_ms IS NULL)",
            SQL_VALUES(sql_integer(grant->id), sql_digest(hash), sql_integer(sql_now(database))));
        sql_run(database, "DELETE FROM token_record WHERE hash = ?1", SQL_VALUES(sql_digest(hash)));
        sql_run(database, "UPDATE grant_record SET withdrawals = withdrawals + 1 WHERE id = ?1",
                SQL_VALUES(sql_integer(grant->id)));
        sql_audit_grant(database, "token.revoked", grant, "an access token, by its client");
    }
    return STORE_OK;
}

enum store_result store_revoke_for_client(struct store *store, const struct token_hashes *token,
                                          const char *client_id)
{
    struct revocation revocation = {.token = token, .client_id = client_id};
    /* Anyone can send a token that revokes nothing, and that must not occupy the writer. */
    enum store_result result = store_read(store, find_revocable, &revocation);
    if (result == STORE_OK)
        result = store_write(store, revoke_for_client, &revocation);
    arena_free(&revocation.arena);
    return result;
}
