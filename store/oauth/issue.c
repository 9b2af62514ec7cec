#include "store/oauth/issue.h"

#include "store/oauth/eviction.h"
#include "store/oauth/issue_steps.h"
#include "store/oauth/signing_keys.h"

enum issue_outcome sql_admit_issue(struct database *database, const struct issue *issue)
{
    const struct new_tokens *tokens = issue->tokens;
    enum spend_outcome spent = tokens->dpop_jkt ? sql_spend(database, &tokens->proof) : SPEND_DONE;
    if (spent != SPEND_DONE)
        return spent == SPEND_NO_ROOM ? ISSUE_TOO_MANY_PROOFS : ISSUE_PROOF_REPLAYED;
    return sql_claim_key(database, tokens->key_id, tokens->access_expires_at) ? ISSUE_DONE
                                                                              : ISSUE_KEY_DROPPED;
}

/* Four, so that an excess shrinks though each issue adds one. */
#define OLDEST_TOKENS "(SELECT id" TOKENS_IN_ORDER("?1", "?2", "ASC") " LIMIT 4)"

void sql_prune_tokens(struct database *database, const struct issue *issue, const char *kind,
                      int64_t position, int64_t by_ms)
{
    sql_run(database,
            "DELETE FROM token_record WHERE grant_id = ?1 AND kind = ?2"
            " AND id <= (SELECT max(id) FROM " OLDEST_TOKENS " AS oldest)"
            " AND (position <= ?3 OR used_at_ms <= ?4)",
            SQL_VALUES(sql_integer(issue->grant.id), sql_text(kind), sql_integer(position),
                       sql_integer(by_ms)));
}

/* A machine client's grant has no refresh token to bind, and serves all of the client's keys. */
static void bind_grant(struct database *database, const struct issue *issue)
{
    if (!issue->grant.principal.user_id)
        return;
    sql_run(database,
            "UPDATE grant_record SET dpop_jkt = ?2,"
            " was_unbound = CASE WHEN dpop_jkt IS NULL THEN ?3 ELSE was_unbound END"
            " WHERE id = ?1 AND coalesce(dpop_jkt, '') != ?2",
            SQL_VALUES(sql_integer(issue->grant.id), sql_text(issue->tokens->dpop_jkt),
                       sql_integer(issue->source == FROM_REFRESH_TOKEN)));
}

void sql_add_access_token(struct database *database, const struct issue *issue, int64_t position,
                          const char *event)
{
    const struct new_tokens *tokens = issue->tokens;
    int64_t limit = issue->source == FROM_MACHINE ? tokens->limits->tokens_per_machine
                                                  : tokens->limits->tokens_per_grant;
    if (position > limit)
        sql_prune_tokens(database, issue, "access", position - limit, 0);
    sql_run(database,
            "INSERT INTO token_record (hash, kind, grant_id, scope, key_id, issued_at, expires_at,"
            " position, dpop_jkt) VALUES (?1, 'access', ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            SQL_VALUES(sql_digest(&tokens->access_hash), sql_integer(issue->grant.id),
                       sql_text(tokens->scope), sql_text(tokens->key_id),
                       sql_integer(tokens->issued_at), sql_integer(tokens->access_expires_at),
                       sql_integer(position), sql_text(tokens->dpop_jkt)));
    struct arena arena = {0};
    const char *detail = tokens->scope;
    if (tokens->basis)
        detail = arena_format(&arena, "%s, %s", detail, tokens->basis);
    if (tokens->dpop_jkt) {
        bind_grant(database, issue);
        detail = arena_format(&arena, "%s, bound to DPoP key %s", detail, tokens->dpop_jkt);
    }
    sql_audit_grant(database, event, &issue->grant, detail);
    arena_free(&arena);
}

/*
 * The new token is never dated before its predecessor, so a clock that is behind cannot shorten its
 * life.
 */
void sql_add_refresh_token(struct database *database, const struct issue *issue, int64_t position,
                           int64_t predecessor_issued_at)
{
    const struct new_tokens *tokens = issue->tokens;
    int64_t issued_at =
        predecessor_issued_at > tokens->issued_at ? predecessor_issued_at : tokens->issued_at;
    int64_t lifetime = tokens->refresh_expires_at - tokens->issued_at;
    sql_run(database,
            "INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at,"
            " position) VALUES (?1, 'refresh', ?2, ?3, ?4, ?5, ?6)",
            SQL_VALUES(sql_digest(&tokens->refresh.hash), sql_integer(issue->grant.id),
                       sql_text(issue->grant.scope), sql_integer(issued_at),
                       sql_integer(issued_at + lifetime), sql_integer(position)));
}

static enum issue_outcome redeem_code(struct database *database, struct issue *issue)
{
    const struct new_tokens *tokens = issue->tokens;
    struct row *code =
        sql_first(database, "SELECT grant_id, expires_at, resent FROM code_record WHERE hash = ?1",
                  SQL_VALUES(sql_digest(&tokens->presented)));
    if (!code)
        return ISSUE_GONE;
    bool expired = row_integer(code, 1) <= sql_now(database);
    if (!row_is_null(code, 0)) {
        /* A client that was sent the code twice shows no theft by presenting it twice. */
        if (row_integer(code, 2) && !expired)
            return ISSUE_SPENT;
        issue->grant.id = row_integer(code, 0);
        sql_end_grant(database, &issue->grant, "its code was replayed");
        return ISSUE_REPLAYED;
    }
    if (expired)
        return ISSUE_EXPIRED;

    issue->grant.id = sql_scalar(
        database,
        "INSERT INTO grant_record"
        " (user_id, client_id, service, binding, scope, redirect_uri, created_at, family, flow)"
        " SELECT user_id, client_id, service, binding, scope, nullif(redirect_uri, ''), ?2, ?3,"
        " CASE redirect_uri WHEN '' THEN 'device' END"
        " FROM code_record WHERE hash = ?1 RETURNING id",
        SQL_VALUES(sql_digest(&tokens->presented), sql_integer(issue->tokens->issued_at),
                   sql_digest(tokens->refresh.family)));
    sql_run(database, "UPDATE code_record SET grant_id = ?2 WHERE hash = ?1",
            SQL_VALUES(sql_digest(&tokens->presented), sql_integer(issue->grant.id)));
    sql_make_room_for_grant(database, &issue->grant, issue->tokens->limits->grants_per_user);
    sql_add_access_token(database, issue, 1, "token.issued");
    if (tokens->refresh.family)
        sql_add_refresh_token(database, issue, 1, 0);
    return ISSUE_DONE;
}

/* `row` has a grant's id and LAST_POSITION, or is NULL if its user or client has lost access. */
static enum issue_outcome add_to_grant(struct database *database, struct issue *issue,
                                       struct row *row)
{
    if (!row)
        return ISSUE_GONE;
    issue->grant.id = row_integer(row, 0);
    sql_add_access_token(database, issue, row_integer(row, 1) + 1, "token.issued");
    return ISSUE_DONE;
}

static enum issue_outcome issue_for_id_jag(struct database *database, struct issue *issue)
{
    struct grant *grant = &issue->grant;
    const struct sql_value user = sql_text(grant->principal.user_id);
    const struct sql_value client = sql_text(grant->principal.client_id);
    struct row *row =
        sql_first(database,
                  "SELECT id, " LAST_POSITION " FROM grant_record g"
                  " WHERE user_id = ?1 AND client_id = ?2 AND binding = ?3 AND scope = ?4"
                  " AND flow = 'id-jag' AND coalesce(dpop_jkt, '') = coalesce(?5, '')"
                  " AND" IS_ENABLED,
                  SQL_VALUES(user, client, sql_text(grant->binding), sql_text(grant->scope),
                             sql_text(issue->tokens->dpop_jkt)));
    if (row)
        return add_to_grant(database, issue, row);
    row = sql_first(database,
                    "INSERT INTO grant_record"
                    " (user_id, client_id, service, binding, scope, created_at, flow)"
                    " SELECT u.id, c.client_id, ?3, ?4, ?5, ?6, 'id-jag'"
                    " FROM user_record u, client_record c WHERE u.id = ?1 AND c.client_id = ?2"
                    " AND u.disabled = 0 AND c.disabled = 0 RETURNING id, 0",
                    SQL_VALUES(user, client, sql_text(grant->service), sql_text(grant->binding),
                               sql_text(grant->scope), sql_integer(issue->tokens->issued_at)));
    if (row) {
        grant->id = row_integer(row, 0);
        sql_make_room_for_grant(database, grant, issue->tokens->limits->grants_per_user);
    }
    return add_to_grant(database, issue, row);
}

static enum issue_outcome issue_to_machine(struct database *database, struct issue *issue)
{
    const struct sql_value client = sql_text(issue->grant.principal.client_id);
    const struct sql_value binding = sql_text(issue->grant.binding);
    struct row *row = sql_first(database,
                                "SELECT id, " LAST_POSITION " FROM grant_record g"
                                " WHERE user_id IS NULL AND client_id = ?1 AND binding = ?2"
                                " AND" IS_ENABLED,
                                SQL_VALUES(client, binding));
    if (!row)
        row = sql_first(database,
                        "INSERT INTO grant_record (client_id, service, binding, scope, created_at,"
                        " flow) SELECT client_id, service, ?2, scope, ?3,"
                        " CASE WHEN workload_issuer IS NOT NULL THEN 'workload' END"
                        " FROM client_record WHERE client_id = ?1 AND disabled = 0 RETURNING id, 0",
                        SQL_VALUES(client, binding, sql_integer(issue->tokens->issued_at)));
    return add_to_grant(database, issue, row);
}

/* A rotation may refuse before its proof counts against the grant's user, so it admits itself. */
static enum issue_outcome record(struct database *database, struct issue *issue)
{
    if (issue->source == FROM_REFRESH_TOKEN)
        return sql_rotate_refresh_token(database, issue);
    enum issue_outcome admitted = sql_admit_issue(database, issue);
    if (admitted != ISSUE_DONE)
        return admitted;
    if (issue->source == FROM_CODE)
        return redeem_code(database, issue);
    return issue->source == FROM_ID_JAG ? issue_for_id_jag(database, issue)
                                        : issue_to_machine(database, issue);
}

static enum store_result write_issue(struct database *database, void *context)
{
    struct issue *issue = context;
    issue->grant = issue->tokens->grant;
    issue->is_behind = false;
    issue->outcome = record(database, issue);
    return STORE_OK;
}

const struct issue *store_begin_issue(struct store *store, struct arena *arena,
                                      enum token_source source, const struct new_tokens *tokens,
                                      struct waker waker)
{
    struct issue *issue = arena_new(arena, sizeof *issue);
    *issue = (struct issue){.source = source, .tokens = tokens};
    issue->write = store_write_begin(store, write_issue, issue, arena, waker);
    return issue;
}

enum issue_outcome store_issue_outcome(const struct issue *issue)
{
    return store_write_result(issue->write) == STORE_OK ? issue->outcome : ISSUE_UNAVAILABLE;
}

const struct digest *store_later_refresh_token(const struct issue *issue)
{
    return issue->is_behind ? &issue->current : NULL;
}
