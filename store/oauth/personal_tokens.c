#include "store/oauth/personal_tokens.h"

#include "core/base/text.h"
#include "core/crypto/random.h"
#include "store/audit/actor.h"

#define LABEL_CHARACTERS_MAX 60

const char *personal_token_label_problem(const char *label)
{
    struct slice rest = slice_of(label);
    size_t count = 0;
    for (uint32_t character = 0; utf8_next(&rest, &character); count++)
        if (text_character_is_hidden(character))
            return "a label has only visible characters";
    if (rest.length)
        return "a label is UTF-8";
    return count > LABEL_CHARACTERS_MAX ? "a label has at most 60 characters" : NULL;
}

static bool has_room(struct database *database, const char *user_id)
{
    return sql_scalar(database,
                      "SELECT count(*) FROM grant_record g JOIN token_record t ON t.grant_id = g.id"
                      " WHERE g.user_id = ?1 AND g.client_id IS NULL AND t.expires_at > ?2",
                      SQL_VALUES(sql_text(user_id), sql_integer(sql_now(database)))) <
           PERSONAL_TOKENS_PER_USER;
}

struct create_request {
    struct arena *arena;
    const struct personal_token *token;
};

static enum store_result create(struct database *database, void *context)
{
    const struct create_request *request = context;
    const struct personal_token *token = request->token;
    struct row *user =
        sql_first(database, "SELECT name FROM user_record WHERE id = ?1 AND disabled = 0",
                  SQL_VALUES(sql_text(token->user_id)));
    if (!user)
        return STORE_NOT_FOUND;
    const char *name = row_text(user, 0, request->arena);
    if (token->actor && !has_room(database, token->user_id))
        return STORE_CONFLICT;
    int64_t now = sql_now(database);
    int64_t grant_id = sql_scalar(
        database,
        "INSERT INTO grant_record (user_id, service, binding, scope, created_at, label)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6) RETURNING id",
        SQL_VALUES(sql_text(token->user_id), sql_text(token->service), sql_text(token->binding),
                   sql_text(token->scope), sql_integer(now), sql_text(token->label)));
    struct digest hash = digest_of(slice_of(token->text));
    sql_run(database,
            "INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)"
            " VALUES (?1, 'personal', ?2, ?3, ?4, ?5)",
            SQL_VALUES(sql_digest(&hash), sql_integer(grant_id), sql_text(token->scope),
                       sql_integer(now), sql_integer(now + token->lifetime_seconds)));
    sql_audit_by(database, token->actor,
                 (struct audit_event){
                     .event = "token.issued",
                     .user = name,
                     .service = token->service,
                     .detail = arena_format(request->arena, "grant %lld: personal, %s",
                                            (long long)grant_id, token->scope),
                 });
    return STORE_OK;
}

enum store_result store_create_personal_token(struct store *store, struct arena *arena,
                                              struct personal_token *token)
{
    token->text = random_secret(arena, PERSONAL_TOKEN_PREFIX);
    return store_write(store, create, &(struct create_request){arena, token});
}
