#include "store/oauth/access.h"

#include "store/sqlite/sql.h"

/* An access token from further in the future than this was issued by a wrong clock. */
#define CLOCK_STEP_SECONDS 300

struct access_request {
    struct arena *arena;
    const struct digest *hash;
    struct access *access;
};

/* A grant whose user or client is missing fails the comparison with 0, as a disabled one does. */
static enum store_result find_access(struct database *database, void *context)
{
    const struct access_request *request = context;
    struct arena *arena = request->arena;
    struct row *row = sql_first(
        database,
        "SELECT g.user_id, u.name, g.client_id, u.group_names, u.admin,"
        " g.id, g.service, g.binding, t.scope,"
        " iif(t.kind = 'access' AND t.issued_at > ?2, 0, t.expires_at), g.last_used_at"
        " FROM token_record t JOIN grant_record g ON g.id = t.grant_id"
        " LEFT JOIN user_record u ON u.id = g.user_id"
        " LEFT JOIN client_record c ON c.client_id = g.client_id"
        " WHERE t.hash = ?1 AND t.kind IN ('access', 'personal')"
        " AND (g.user_id IS NULL OR u.disabled = 0) AND (g.client_id IS NULL OR c.disabled = 0)",
        SQL_VALUES(sql_digest(request->hash), sql_integer(sql_now(database) + CLOCK_STEP_SECONDS)));
    if (!row)
        return STORE_NOT_FOUND;
    *request->access = (struct access){
        .principal.user_id = row_text(row, 0, arena),
        .principal.user_name = row_text(row, 1, arena),
        .principal.client_id = row_text(row, 2, arena),
        .principal.groups = strings_split(arena, row_text(row, 3, arena)),
        .principal.admin = row_integer(row, 4),
        .grant_id = row_integer(row, 5),
        .service = row_text(row, 6, arena),
        .binding = row_text(row, 7, arena),
        .scope = row_text(row, 8, arena),
        .expires_at = row_integer(row, 9),
        .last_used_at = row_integer(row, 10),
    };
    return STORE_OK;
}

enum store_result store_find_access(struct store *store, struct arena *arena,
                                    const struct digest *hash, struct access *access)
{
    return store_read(store, find_access, &(struct access_request){arena, hash, access});
}

struct tokens_request {
    int64_t grant_id;
    struct live_tokens *tokens;
};

static enum store_result find_live_tokens(struct database *database, void *context)
{
    const struct tokens_request *request = context;
    struct live_tokens *tokens = request->tokens;
    tokens->count = 0;
    for (struct row *row =
             sql_first(database,
                       "SELECT hash, expires_at FROM token_record"
                       " WHERE grant_id = ?1 AND kind = 'access' ORDER BY id DESC LIMIT ?2",
                       SQL_VALUES(sql_integer(request->grant_id), sql_integer(LIVE_TOKENS_MAX)));
         row; row = sql_next(row)) {
        if (row_integer(row, 1) > sql_now(database))
            tokens->hashes[tokens->count++] = row_digest(row, 0);
    }
    return STORE_OK;
}

enum store_result store_find_live_tokens(struct store *store, int64_t grant_id,
                                         struct live_tokens *tokens)
{
    return store_read(store, find_live_tokens, &(struct tokens_request){grant_id, tokens});
}

static enum store_result read_epoch(struct database *database, void *context)
{
    *(int64_t *)context = sql_scalar(database, "SELECT access_epoch FROM server_record", NULL);
    return STORE_OK;
}

enum store_result store_access_epoch(struct store *store, int64_t *epoch)
{
    return store_read(store, read_epoch, epoch);
}

static enum store_result touch_grant(struct database *database, void *context)
{
    sql_run(database,
            "UPDATE grant_record SET last_used_at = ?2 WHERE id = ?1 AND last_used_at IS NOT ?2",
            SQL_VALUES(sql_integer(*(const int64_t *)context), sql_integer(sql_now(database))));
    return STORE_OK;
}

void store_touch_grant_later(struct store *store, int64_t grant_id)
{
    struct arena arena = {0};
    int64_t *id = arena_new(&arena, sizeof *id);
    *id = grant_id;
    store_write_later(store, touch_grant, id, &arena);
}

struct uris_request {
    struct arena *arena;
    const char *client_id;
    struct strings *uris;
};

/* A redirect URI holds no space. */
static enum store_result find_redirect_uris(struct database *database, void *context)
{
    const struct uris_request *request = context;
    struct row *row = sql_first(database,
                                "SELECT (SELECT group_concat(value, ' ')"
                                "  FROM json_each(metadata, '$.redirect_uris'))"
                                " FROM client_record WHERE client_id = ?1",
                                SQL_VALUES(sql_text(request->client_id)));
    if (!row)
        return STORE_NOT_FOUND;
    *request->uris = strings_split(request->arena, row_text(row, 0, request->arena));
    return STORE_OK;
}

enum store_result store_client_redirect_uris(struct store *store, struct arena *arena,
                                             const char *client_id, struct strings *uris)
{
    return store_read(store, find_redirect_uris, &(struct uris_request){arena, client_id, uris});
}
