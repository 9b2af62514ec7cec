#include "store/oauth/codes.h"

#include "store/audit/audit.h"
#include "store/oauth/grant_row.h"

#define CODE_SECONDS 60

struct consent_query {
    struct arena *arena;
    const struct approval *approval;
    struct past_consent *consent;
};

/* A grant with no live token is as good as revoked, though the sweep has yet to remove it. */
static enum store_result find_consent(struct database *database, void *context)
{
    const struct consent_query *query = context;
    const struct approval *approval = query->approval;
    struct row *row =
        sql_first(database,
                  "SELECT coalesce(group_concat(scope, ' '), ''),"
                  " coalesce(group_concat(scope, ' ') FILTER (WHERE same_uri), '')"
                  " FROM (SELECT DISTINCT scope, redirect_uri = ?5 AS same_uri FROM grant_record g"
                  "  WHERE user_id = ?1 AND client_id = ?2 AND service = ?3 AND binding = ?4"
                  "  AND EXISTS (SELECT 1 FROM token_record"
                  "   WHERE grant_id = g.id AND expires_at > ?6 AND used_at_ms IS NULL)) AS live",
                  SQL_VALUES(sql_text(approval->user_id), sql_text(approval->client_id),
                             sql_text(approval->service), sql_text(approval->binding),
                             sql_text(approval->redirect_uri), sql_integer(sql_now(database))));
    if (!row)
        return STORE_FAILED;
    query->consent->scope = row_text(row, 0, query->arena);
    query->consent->scope_for_uri = row_text(row, 1, query->arena);
    return STORE_OK;
}

enum store_result store_find_consent(struct store *store, struct arena *arena,
                                     const struct approval *approval, struct past_consent *consent)
{
    return store_read(store, find_consent, &(struct consent_query){arena, approval, consent});
}

struct new_code {
    struct arena *arena;
    const struct approval *approval;
    struct digest hash;
};

static void make_room(struct database *database, const struct approval *approval)
{
    sql_run(database,
            "DELETE FROM code_record WHERE rowid IN (SELECT rowid FROM code_record"
            " WHERE grant_id IS NULL AND expires_at <= ?1 LIMIT 16)",
            SQL_VALUES(sql_integer(sql_now(database))));
    sql_run(database,
            "DELETE FROM code_record WHERE rowid IN (SELECT rowid FROM code_record"
            " WHERE grant_id IS NULL AND user_id = ?1 ORDER BY rowid DESC LIMIT 16 OFFSET ?2)",
            SQL_VALUES(sql_text(approval->user_id), sql_integer(approval->pending_limit - 1)));
}

/* The caller has checked this too, but a revocation may have come between its read and this write.
 */
static bool is_still_remembered(struct database *database, const struct new_code *code)
{
    struct past_consent past;
    return find_consent(database, &(struct consent_query){code->arena, code->approval, &past}) ==
               STORE_OK &&
           strings_contain_all(strings_split(code->arena, past.scope_for_uri),
                               strings_split(code->arena, code->approval->scope));
}

/* STORE_NOT_FOUND if the code is new, or has expired unredeemed and may be stored afresh. */
static enum store_result find_repeated(struct database *database, const struct new_code *code)
{
    const struct sql_value *hash = SQL_VALUES(sql_digest(&code->hash));
    if (sql_scalar(database, "SELECT grant_id FROM code_record WHERE hash = ?1", hash))
        return STORE_CONFLICT;
    return sql_changes(database,
                       "UPDATE code_record SET resent = 1 WHERE hash = ?1 AND expires_at > ?2",
                       SQL_VALUES(sql_digest(&code->hash), sql_integer(sql_now(database))))
               ? STORE_OK
               : STORE_NOT_FOUND;
}

static enum store_result create_code(struct database *database, void *context)
{
    const struct new_code *code = context;
    const struct approval *approval = code->approval;
    struct row *row =
        sql_first(database,
                  "SELECT u.name FROM user_record u, client_record c"
                  " WHERE u.id = ?1 AND u.disabled = 0 AND c.client_id = ?2 AND c.disabled = 0",
                  SQL_VALUES(sql_text(approval->user_id), sql_text(approval->client_id)));
    if (!row)
        return STORE_NOT_FOUND;
    const char *user_name = row_text(row, 0, code->arena);
    if (approval->remembered && !is_still_remembered(database, code))
        return STORE_CONFLICT;
    enum store_result repeated = find_repeated(database, code);
    if (repeated != STORE_NOT_FOUND)
        return repeated;
    enum spend_outcome spent =
        approval->pushed ? sql_spend(database, approval->pushed) : SPEND_DONE;
    if (spent != SPEND_DONE)
        return spent == SPEND_REPEATED ? STORE_CONFLICT : STORE_BUSY;

    struct strings withdrawn = strings_split(code->arena, approval->withdrawn);
    for (size_t i = 0; i < withdrawn.count; i++)
        sql_withdraw_scope(database, code->arena, approval, withdrawn.items[i]);
    int64_t now = sql_now(database);
    make_room(database, approval);
    sql_run(database, "DELETE FROM code_record WHERE hash = ?1",
            SQL_VALUES(sql_digest(&code->hash)));
    sql_run(database,
            "INSERT INTO code_record (hash, user_id, client_id, service, binding, scope,"
            " redirect_uri, challenge, expires_at, dpop_jkt)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
            SQL_VALUES(sql_digest(&code->hash), sql_text(approval->user_id),
                       sql_text(approval->client_id), sql_text(approval->service),
                       sql_text(approval->binding), sql_text(approval->scope),
                       sql_text(approval->redirect_uri), sql_text(approval->challenge),
                       sql_integer(now + CODE_SECONDS), sql_text(approval->dpop_jkt)));
    if (approval->pushed)
        sql_audit(database, &(struct audit_event){"pushed_request.used", user_name,
                                                  approval->client_id, approval->service, NULL});
    const char *event = approval->remembered ? "consent.remembered" : "consent.granted";
    sql_audit(database, &(struct audit_event){event, user_name, approval->client_id,
                                              approval->service, approval->scope});
    return STORE_OK;
}

enum store_result sql_create_code(struct database *database, struct arena *arena,
                                  const struct approval *approval, const struct digest *hash)
{
    return create_code(database, &(struct new_code){arena, approval, *hash});
}

enum store_result store_create_code(struct store *store, struct arena *arena,
                                    const struct approval *approval, const char *code)
{
    return store_write(store, create_code,
                       &(struct new_code){arena, approval, digest_of(slice_of(code))});
}

struct code_query {
    struct arena *arena;
    const struct digest *hash;
    struct stored_code *code;
};

static enum store_result find_code(struct database *database, void *context)
{
    const struct code_query *query = context;
    struct row *row = sql_first(database,
                                "SELECT 0, " GRANT_COLUMNS ", redirect_uri, challenge, grant_id,"
                                " dpop_jkt"
                                " FROM code_record g JOIN user_record u ON u.id = g.user_id"
                                " WHERE hash = ?1 AND u.disabled = 0",
                                SQL_VALUES(sql_digest(query->hash)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->code = (struct stored_code){
        .grant = row_grant(row, query->arena),
        .redirect_uri = row_text(row, GRANT_WIDTH, query->arena),
        .challenge = row_text(row, GRANT_WIDTH + 1, query->arena),
        .redeemed = !row_is_null(row, GRANT_WIDTH + 2),
        .dpop_jkt = row_text(row, GRANT_WIDTH + 3, query->arena),
    };
    return STORE_OK;
}

enum store_result store_find_code(struct store *store, struct arena *arena,
                                  const struct digest *hash, struct stored_code *code)
{
    return store_read(store, find_code, &(struct code_query){arena, hash, code});
}
