/*
 * Rotating a refresh token. A grant's newest refresh token is its current one. A retired token
 * needs its row only during the grace period; after that, its family identifies it.
 */
#include "store/oauth/issue_steps.h"

/* The grant and its current refresh token, as the write finds them. */
struct chain {
    bool is_bound;    /* to a DPoP key */
    bool has_key;     /* the request proved that key */
    bool was_unbound; /* a refresh bound it, so it once had a bearer token */
    bool has_scope;   /* that the new access token was cut from */
    int64_t last_used_at;
    int64_t access_position;

    int64_t token_id; /* 0 if there is no current token */
    struct digest hash;
    int64_t issued_at;
    int64_t expires_at;
    int64_t position;
    bool is_retired; /* the presented token is not the current one */
};

#define NEWEST_REFRESH_TOKEN "(SELECT id" TOKENS_IN_ORDER("?1", "'refresh'", "DESC") " LIMIT 1)"

static struct chain read_chain(struct database *database, const struct new_tokens *tokens)
{
    static const char sql[] =
        "SELECT g.dpop_jkt IS NOT NULL, g.dpop_jkt = ?2, g.was_unbound, g.scope = ?3,"
        " g.last_used_at, " LAST_POSITION ", t.id, t.hash, t.issued_at, t.expires_at, t.position"
        " FROM grant_record g"
        " LEFT JOIN token_record t ON t.used_at_ms IS NULL AND t.id = " NEWEST_REFRESH_TOKEN
        " WHERE g.id = ?1 AND" IS_ENABLED;
    struct row *row =
        sql_first(database, sql,
                  SQL_VALUES(sql_integer(tokens->grant.id), sql_text(tokens->dpop_jkt),
                             sql_text(tokens->grant.scope)));
    if (!row)
        return (struct chain){0};
    struct chain chain = {
        .is_bound = row_integer(row, 0),
        .has_key = row_integer(row, 1),
        .was_unbound = row_integer(row, 2),
        .has_scope = row_integer(row, 3),
        .last_used_at = row_integer(row, 4),
        .access_position = row_integer(row, 5),
        .token_id = row_integer(row, 6),
        .hash = row_digest(row, 7),
        .issued_at = row_integer(row, 8),
        .expires_at = row_integer(row, 9),
        .position = row_integer(row, 10),
    };
    chain.is_retired = !digest_equal(&chain.hash, &tokens->presented);
    return chain;
}

/*
 * RFC 9449 §5. Once a grant is bound it yields no bearer token, in the grace period or out of it.
 *
 * Whoever lacks the key cannot get the grant revoked for reuse, with one exception. A thief may
 * have bound a stolen bearer token to a key of their own. Its owner's attempt is then the only
 * sign.
 */
static enum issue_outcome check_key(struct database *database, const struct issue *issue,
                                    const struct chain *chain)
{
    const struct new_tokens *tokens = issue->tokens;
    if (!chain->is_bound || chain->has_key || (tokens->dpop_jkt && tokens->may_change_key))
        return ISSUE_DONE;
    if (!chain->was_unbound || !chain->is_retired)
        return ISSUE_WRONG_KEY;
    sql_end_grant(database, &issue->grant, "a retired refresh token came without its DPoP key");
    return ISSUE_REPLAYED;
}

/* The distance is absolute, or a clock that was put back would lengthen the grace period. */
static bool is_in_grace(struct database *database, const struct new_tokens *tokens, int64_t now_ms)
{
    return sql_scalar(database,
                      "SELECT abs(?2 - used_at_ms) < ?3 FROM token_record WHERE hash = ?1",
                      SQL_VALUES(sql_digest(&tokens->presented), sql_integer(now_ms),
                                 sql_integer(tokens->grace_seconds * 1000)));
}

/*
 * A token that was rotated with no proof and comes back with one is not the same client racing. If
 * it bound the grant, the owner's current token would be refused and never show as reused.
 */
static bool would_bind_grant(const struct new_tokens *tokens, const struct chain *chain)
{
    return tokens->dpop_jkt && !chain->is_bound;
}

static enum issue_outcome check_token(struct database *database, const struct issue *issue,
                                      const struct chain *chain, int64_t now_ms)
{
    const struct new_tokens *tokens = issue->tokens;
    if (!chain->token_id)
        return ISSUE_GONE;
    if (chain->is_retired &&
        (!is_in_grace(database, tokens, now_ms) || would_bind_grant(tokens, chain))) {
        sql_end_grant(database, &issue->grant, "a retired refresh token was reused");
        return ISSUE_REPLAYED;
    }
    if (chain->expires_at <= now_ms / 1000)
        return ISSUE_EXPIRED;
    return chain->has_scope ? ISSUE_DONE : ISSUE_SCOPE_CHANGED;
}

static void replace_current(struct database *database, const struct issue *issue,
                            const struct chain *chain, int64_t now_ms)
{
    sql_prune_tokens(database, issue, "refresh", chain->position - GRACE_ROTATIONS_MAX,
                     now_ms - issue->tokens->grace_seconds * 1000);
    sql_run(database, "UPDATE token_record SET used_at_ms = ?2 WHERE id = ?1",
            SQL_VALUES(sql_integer(chain->token_id), sql_integer(now_ms)));
    sql_add_refresh_token(database, issue, chain->position + 1, chain->issued_at);
}

enum issue_outcome sql_rotate_refresh_token(struct database *database, struct issue *issue)
{
    int64_t now_ms = sql_now_ms(database);
    const struct chain chain = read_chain(database, issue->tokens);
    enum issue_outcome outcome = check_key(database, issue, &chain);
    if (outcome == ISSUE_DONE)
        outcome = sql_admit_issue(database, issue);
    if (outcome == ISSUE_DONE)
        outcome = check_token(database, issue, &chain, now_ms);
    if (outcome != ISSUE_DONE)
        return outcome;

    issue->current = chain.hash;
    issue->is_behind = chain.is_retired && !digest_equal(&chain.hash, &issue->tokens->refresh.hash);
    if (!chain.is_retired)
        replace_current(database, issue, &chain, now_ms);
    sql_add_access_token(database, issue, chain.access_position + 1,
                         chain.is_retired ? "token.refreshed_in_grace" : "token.refreshed");
    /* For a resource hosted elsewhere, this is the only sign of use that we see. */
    if (chain.last_used_at != now_ms / 1000)
        sql_run(database, "UPDATE grant_record SET last_used_at = ?2 WHERE id = ?1",
                SQL_VALUES(sql_integer(issue->grant.id), sql_integer(now_ms / 1000)));
    return ISSUE_DONE;
}
