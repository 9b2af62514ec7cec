#include "store/oauth/codes.h"

#include "core/crypto/random.h"
#include "store/audit/audit.h"
#include "store/oauth/grant_row.h"

#define CODE_SECONDS 60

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

static enum store_result create_code(struct database *database, void *context)
{
    const struct new_code *code = context;
    const struct approval *approval = code->approval;
    struct row *row =
        sql_first(database,
                  "SELECT u.name FROM user_record u, client_record c"
                  " WHERE u.id = ?1 AND NOT u.disabled AND c.client_id = ?2 AND NOT c.disabled",
                  SQL_VALUES(sql_text(approval->user_id), sql_text(approval->client_id)));
    if (!row)
        return STORE_NOT_FOUND;
    const char *user_name = row_text(row, 0, code->arena);

    int64_t now = sql_now(database);
    make_room(database, approval);
    sql_run(database,
            "INSERT INTO code_record (hash, user_id, client_id, service, binding, scope,"
            " redirect_uri, challenge, expires_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            SQL_VALUES(sql_digest(&code->hash), sql_text(approval->user_id),
                       sql_text(approval->client_id), sql_text(approval->service),
                       sql_text(approval->binding), sql_text(approval->scope),
                       sql_text(approval->redirect_uri), sql_text(approval->challenge),
                       sql_integer(now + CODE_SECONDS)));
    const char *event = approval->remembered ? "consent.remembered" : "consent.granted";
    sql_audit(database, &(struct audit_event){event, user_name, approval->client_id,
                                              approval->service, approval->scope});
    return STORE_OK;
}

enum store_result store_create_code(struct store *store, struct arena *arena,
                                    const struct approval *approval, const char **code)
{
    *code = random_secret(arena, "postern_code_");
    return store_write(store, create_code,
                       &(struct new_code){arena, approval, digest_of(slice_of(*code))});
}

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
                  "   WHERE grant_id = g.id AND expires_at > ?6 AND used_at_ms IS NULL))",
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

struct code_query {
    struct arena *arena;
    const struct digest *hash;
    struct stored_code *code;
};

static enum store_result find_code(struct database *database, void *context)
{
    const struct code_query *query = context;
    struct row *row = sql_first(database,
                                "SELECT 0, " GRANT_COLUMNS ", redirect_uri, challenge"
                                " FROM code_record g JOIN user_record u ON u.id = g.user_id"
                                " WHERE hash = ?1 AND NOT u.disabled",
                                SQL_VALUES(sql_digest(query->hash)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->code = (struct stored_code){
        .grant = row_grant(row, query->arena),
        .redirect_uri = row_text(row, GRANT_WIDTH, query->arena),
        .challenge = row_text(row, GRANT_WIDTH + 1, query->arena),
    };
    return STORE_OK;
}

enum store_result store_find_code(struct store *store, struct arena *arena,
                                  const struct digest *hash, struct stored_code *code)
{
    return store_read(store, find_code, &(struct code_query){arena, hash, code});
}
