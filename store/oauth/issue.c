#include "store/oauth/issue.h"

#include "store/oauth/eviction.h"
#include "store/oauth/signing_keys.h"

struct issue {
    enum issue_outcome (*step)(struct database *database, struct issue *issue);
    /* If set, it comes first, and may refuse before the proof counts against the grant's user. */
    enum issue_outcome (*check)(struct database *database, struct issue *issue);
    const struct new_tokens *tokens;
    struct grant grant;
    const struct digest *presented; /* the hash of the code or refresh token */
    bool is_refresh;
    int64_t grace_seconds;
    struct digest current;
    int64_t position; /* of the new access token among its grant's */
    enum issue_outcome outcome;
    struct write *write; /* if it is awaited in a second step */
};

static enum issue_outcome spend_proof(struct database *database, const struct new_tokens *tokens)
{
    enum spend_outcome spent = tokens->dpop_jkt ? sql_spend(database, &tokens->proof) : SPEND_DONE;
    if (spent == SPEND_NO_ROOM)
        return ISSUE_TOO_MANY_PROOFS;
    return spent == SPEND_DONE ? ISSUE_DONE : ISSUE_PROOF_REPLAYED;
}

static enum store_result run_step(struct database *database, void *context)
{
    struct issue *issue = context;
    const struct new_tokens *tokens = issue->tokens;
    issue->grant = *tokens->grant;
    issue->outcome = issue->check ? issue->check(database, issue) : ISSUE_DONE;
    if (issue->outcome == ISSUE_DONE)
        issue->outcome = spend_proof(database, tokens);
    if (issue->outcome != ISSUE_DONE)
        return STORE_OK;
    issue->outcome = sql_claim_key(database, tokens->key_id, tokens->access_expires_at)
                         ? issue->step(database, issue)
                         : ISSUE_KEY_DROPPED;
    return STORE_OK;
}

static enum issue_outcome run(struct store *store, struct issue *issue)
{
    return store_write(store, run_step, issue) == STORE_OK ? issue->outcome : ISSUE_UNAVAILABLE;
}

/* Numbers the new access token, and deletes the grant's access tokens beyond `limit`. */
static void take_position(struct database *database, struct issue *issue, int64_t limit)
{
    issue->position = 1 + sql_scalar(database,
                                     "SELECT position FROM token_record WHERE grant_id = ?1"
                                     " AND kind = 'access' ORDER BY id DESC LIMIT 1",
                                     SQL_VALUES(sql_integer(issue->grant.id)));
    if (issue->position > limit)
        sql_run(database,
                "DELETE FROM token_record WHERE position <= ?2 AND id IN ("
                " SELECT id FROM token_record WHERE grant_id = ?1"
                " AND kind = 'access' ORDER BY id LIMIT 4)",
                SQL_VALUES(sql_integer(issue->grant.id), sql_integer(issue->position - limit)));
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
                       sql_integer(issue->is_refresh)));
}

static void add_access_token(struct database *database, const struct issue *issue,
                             const char *event)
{
    const struct new_tokens *tokens = issue->tokens;
    sql_run(database,
            "INSERT INTO token_record (hash, kind, grant_id, scope, key_id, issued_at, expires_at,"
            " position, dpop_jkt) VALUES (?1, 'access', ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            SQL_VALUES(sql_digest(&tokens->access_hash), sql_integer(issue->grant.id),
                       sql_text(tokens->scope), sql_text(tokens->key_id),
                       sql_integer(tokens->issued_at), sql_integer(tokens->access_expires_at),
                       sql_integer(issue->position), sql_text(tokens->dpop_jkt)));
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
 * life. Its `position` counts the grant's rotations.
 */
static void add_refresh_token(struct database *database, const struct issue *issue,
                              int64_t position, int64_t predecessor_issued_at)
{
    const struct new_tokens *tokens = issue->tokens;
    int64_t issued_at =
        predecessor_issued_at > tokens->issued_at ? predecessor_issued_at : tokens->issued_at;
    int64_t lifetime = tokens->refresh_expires_at - tokens->issued_at;
    sql_run(database,
            "INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at,"
            " position) VALUES (?1, 'refresh', ?2, ?3, ?4, ?5, ?6)",
            SQL_VALUES(sql_digest(&tokens->refresh->hash), sql_integer(issue->grant.id),
                       sql_text(issue->grant.scope), sql_integer(issued_at),
                       sql_integer(issued_at + lifetime), sql_integer(position)));
}

static enum issue_outcome redeem_code(struct database *database, struct issue *issue)
{
    const struct token_hashes *refresh = issue->tokens->refresh;
    struct row *code =
        sql_first(database, "SELECT grant_id, expires_at, resent FROM code_record WHERE hash = ?1",
                  SQL_VALUES(sql_digest(issue->presented)));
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
        SQL_VALUES(sql_digest(issue->presented), sql_integer(issue->tokens->issued_at),
                   sql_digest(refresh ? refresh->family : NULL)));
    sql_run(database, "UPDATE code_record SET grant_id = ?2 WHERE hash = ?1",
            SQL_VALUES(sql_digest(issue->presented), sql_integer(issue->grant.id)));
    sql_make_room_for_grant(database, &issue->grant, issue->tokens->limits->grants_per_user);
    issue->position = 1;
    add_access_token(database, issue, "token.issued");
    if (refresh)
        add_refresh_token(database, issue, 1, 0);
    return ISSUE_DONE;
}

enum issue_outcome store_redeem_code(struct store *store, const struct digest *code_hash,
                                     const struct new_tokens *tokens)
{
    return run(store,
               &(struct issue){.step = redeem_code, .tokens = tokens, .presented = code_hash});
}

/*
 * A retired token needs its row only during the grace period. After that, its family identifies it.
 */
static void retire_current(struct database *database, const struct issue *issue, int64_t position,
                           int64_t now_ms)
{
    if (position > GRACE_ROTATIONS_MAX)
        sql_run(
            database,
            "DELETE FROM token_record WHERE position <= ?2 AND id IN ("
            " SELECT id FROM token_record WHERE grant_id = ?1"
            " AND kind = 'refresh' ORDER BY id LIMIT 4)",
            SQL_VALUES(sql_integer(issue->grant.id), sql_integer(position - GRACE_ROTATIONS_MAX)));
    sql_run(database,
            "DELETE FROM token_record WHERE id IN (SELECT id FROM token_record"
            " WHERE grant_id = ?1 AND kind = 'refresh' AND used_at_ms <= ?2 LIMIT 16)",
            SQL_VALUES(sql_integer(issue->grant.id),
                       sql_integer(now_ms - issue->grace_seconds * 1000)));
    sql_run(database, "UPDATE token_record SET used_at_ms = ?2 WHERE hash = ?1",
            SQL_VALUES(sql_digest(issue->presented), sql_integer(now_ms)));
}

/* The distance is absolute, or a clock that was put back would lengthen the grace period. */
static bool is_in_grace(struct database *database, const struct issue *issue, int64_t now_ms)
{
    return sql_scalar(database,
                      "SELECT abs(?2 - used_at_ms) < ?3 FROM token_record WHERE hash = ?1",
                      SQL_VALUES(sql_digest(issue->presented), sql_integer(now_ms),
                                 sql_integer(issue->grace_seconds * 1000)));
}

/*
 * RFC 9449 §5. Once a grant is bound it yields no bearer token, in the grace period or out of it.
 *
 * Whoever lacks the key cannot get the grant revoked for reuse, with one exception. A thief may
 * have bound a stolen bearer token to a key of their own. Its owner's attempt is then the only
 * sign.
 */
static enum issue_outcome check_refresh_key(struct database *database, struct issue *issue)
{
    const struct new_tokens *tokens = issue->tokens;
    struct row *bound =
        sql_first(database,
                  "SELECT dpop_jkt = ?2, was_unbound = 1 AND NOT EXISTS (SELECT 1 FROM token_record"
                  " WHERE hash = ?3 AND used_at_ms IS NULL) FROM grant_record"
                  " WHERE id = ?1 AND dpop_jkt IS NOT NULL",
                  SQL_VALUES(sql_integer(issue->grant.id), sql_text(tokens->dpop_jkt),
                             sql_digest(issue->presented)));
    if (!bound || row_integer(bound, 0) || (tokens->dpop_jkt && tokens->may_change_key))
        return ISSUE_DONE;
    if (!row_integer(bound, 1))
        return ISSUE_WRONG_KEY;
    sql_end_grant(database, &issue->grant, "a retired refresh token came without its DPoP key");
    return ISSUE_REPLAYED;
}

/*
 * A token that was rotated with no proof and comes back with one is not the same client racing. If
 * it bound the grant, the owner's current token would be refused and never show as reused.
 */
static bool would_bind_grant(struct database *database, const struct issue *issue)
{
    return issue->tokens->dpop_jkt &&
           sql_first(database, "SELECT 1 FROM grant_record WHERE id = ?1 AND dpop_jkt IS NULL",
                     SQL_VALUES(sql_integer(issue->grant.id)));
}

static enum issue_outcome rotate_refresh(struct database *database, struct issue *issue)
{
    int64_t now_ms = sql_now_ms(database);
    struct row *current = sql_first(database,
                                    "SELECT hash, expires_at, issued_at, position FROM token_record"
                                    " INDEXED BY refresh_by_grant"
                                    " WHERE grant_id = ?1 AND kind = 'refresh'"
                                    " AND used_at_ms IS NULL",
                                    SQL_VALUES(sql_integer(issue->grant.id)));
    if (!current)
        return ISSUE_GONE;
    issue->current = row_digest(current, 0);
    bool is_retired = !digest_equal(&issue->current, issue->presented);
    if (is_retired &&
        (!is_in_grace(database, issue, now_ms) || would_bind_grant(database, issue))) {
        sql_end_grant(database, &issue->grant, "a retired refresh token was reused");
        return ISSUE_REPLAYED;
    }
    if (row_integer(current, 1) <= now_ms / 1000)
        return ISSUE_EXPIRED;
    if (!sql_scalar(database, "SELECT scope = ?2 FROM grant_record WHERE id = ?1",
                    SQL_VALUES(sql_integer(issue->grant.id), sql_text(issue->grant.scope))))
        return ISSUE_SCOPE_CHANGED;

    take_position(database, issue, issue->tokens->limits->tokens_per_grant);
    if (!is_retired) {
        int64_t issued_at = row_integer(current, 2);
        int64_t position = row_integer(current, 3);
        retire_current(database, issue, position, now_ms);
        add_refresh_token(database, issue, position + 1, issued_at);
        issue->current = issue->tokens->refresh->hash;
    }
    add_access_token(database, issue, is_retired ? "token.refreshed_in_grace" : "token.refreshed");
    /* For a resource hosted elsewhere, this is the only sign of use that we see. */
    sql_run(database,
            "UPDATE grant_record SET last_used_at = ?2 WHERE id = ?1 AND last_used_at IS DISTINCT "
            "FROM ?2",
            SQL_VALUES(sql_integer(issue->grant.id), sql_integer(now_ms / 1000)));
    return ISSUE_DONE;
}

enum issue_outcome store_rotate_refresh(struct store *store, const struct digest *presented,
                                        int64_t grace_seconds, const struct new_tokens *tokens,
                                        struct digest *current)
{
    struct issue issue = {.step = rotate_refresh,
                          .check = check_refresh_key,
                          .tokens = tokens,
                          .presented = presented,
                          .is_refresh = true,
                          .grace_seconds = grace_seconds};
    enum issue_outcome outcome = run(store, &issue);
    *current = issue.current;
    return outcome;
}

static enum issue_outcome issue_for_id_jag(struct database *database, struct issue *issue)
{
    struct grant *grant = &issue->grant;
    const struct sql_value user = sql_text(grant->principal.user_id);
    const struct sql_value client = sql_text(grant->principal.client_id);
    grant->id = sql_scalar(database,
                           "SELECT id FROM grant_record WHERE user_id = ?1 AND client_id = ?2"
                           " AND binding = ?3 AND scope = ?4 AND flow = 'id-jag'"
                           " AND coalesce(dpop_jkt, '') = coalesce(?5, '')",
                           SQL_VALUES(user, client, sql_text(grant->binding),
                                      sql_text(grant->scope), sql_text(issue->tokens->dpop_jkt)));
    if (!grant->id) {
        grant->id =
            sql_scalar(database,
                       "INSERT INTO grant_record"
                       " (user_id, client_id, service, binding, scope, created_at, flow)"
                       " SELECT u.id, c.client_id, ?3, ?4, ?5, ?6, 'id-jag'"
                       " FROM user_record u, client_record c WHERE u.id = ?1 AND c.client_id = ?2"
                       " RETURNING id",
                       SQL_VALUES(user, client, sql_text(grant->service), sql_text(grant->binding),
                                  sql_text(grant->scope), sql_integer(issue->tokens->issued_at)));
        if (!grant->id)
            return ISSUE_GONE;
        sql_make_room_for_grant(database, grant, issue->tokens->limits->grants_per_user);
    }
    take_position(database, issue, issue->tokens->limits->tokens_per_grant);
    add_access_token(database, issue, "token.issued");
    return ISSUE_DONE;
}

enum issue_outcome store_issue_for_id_jag(struct store *store, const struct new_tokens *tokens)
{
    return run(store, &(struct issue){.step = issue_for_id_jag, .tokens = tokens});
}

static enum issue_outcome issue_to_machine(struct database *database, struct issue *issue)
{
    struct grant *grant = &issue->grant;
    grant->id =
        sql_scalar(database,
                   "SELECT id FROM grant_record"
                   " WHERE user_id IS NULL AND client_id = ?1 AND binding = ?2",
                   SQL_VALUES(sql_text(grant->principal.client_id), sql_text(grant->binding)));
    if (!grant->id) {
        grant->id =
            sql_scalar(database,
                       "INSERT INTO grant_record (client_id, service, binding, scope, created_at,"
                       " flow) SELECT client_id, service, ?2, scope, ?3,"
                       " CASE WHEN workload_issuer IS NOT NULL THEN 'workload' END"
                       " FROM client_record WHERE client_id = ?1 RETURNING id",
                       SQL_VALUES(sql_text(grant->principal.client_id), sql_text(grant->binding),
                                  sql_integer(issue->tokens->issued_at)));
        if (!grant->id)
            return ISSUE_GONE;
    }
    take_position(database, issue, issue->tokens->limits->tokens_per_machine);
    add_access_token(database, issue, "token.issued");
    return ISSUE_DONE;
}

struct issue *store_begin_issue_to_machine(struct store *store, struct arena *arena,
                                           const struct new_tokens *tokens)
{
    struct issue *issue = arena_new(arena, sizeof *issue);
    *issue = (struct issue){.step = issue_to_machine, .tokens = tokens};
    issue->write = store_write_begin(store, run_step, issue, arena);
    return issue;
}

enum issue_outcome store_await_issue(struct issue *issue)
{
    return store_write_await(issue->write) == STORE_OK ? issue->outcome : ISSUE_UNAVAILABLE;
}
