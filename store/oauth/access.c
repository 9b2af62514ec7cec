#include "store/oauth/access.h"

#include "store/oauth/grant_row.h"

/* An access token from further in the future than this was issued by a wrong clock. */
#define CLOCK_STEP_SECONDS 300

/* A grant whose user or client is missing fails the comparison with 0, as a disabled one does. */
#define SELECT_ACCESS(of_token, tables, condition)                                                 \
    "SELECT g.user_id, u.name, g.client_id, u.group_names, u.admin, g.id, g.service, "             \
    "g.binding, " of_token ", g.last_used_at, g.withdrawals, g.label FROM " tables                 \
    " LEFT JOIN user_record u ON u.id = g.user_id"                                                 \
    " LEFT JOIN client_record c ON c.client_id = g.client_id WHERE " condition                     \
    " AND (g.user_id IS NULL OR u.disabled = 0) AND (g.client_id IS NULL OR c.disabled = 0)"

struct access_request {
    struct arena *arena;
    const struct digest *hash;
    int64_t grant_id;
    struct access *access;
};

bool access_has_expired(const struct access *access, int64_t now)
{
    return access->expires_at <= now || access->issued_at > now + CLOCK_STEP_SECONDS;
}

static enum store_result read_access(struct row *row, const struct access_request *request)
{
    struct arena *arena = request->arena;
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
        .dpop_jkt = row_text(row, 10, arena),
        .issued_at = row_integer(row, 11),
        .last_used_at = row_integer(row, 12),
        .withdrawals = row_integer(row, 13),
        .label = row_text(row, 14, arena),
    };
    return STORE_OK;
}

static enum store_result find_access(struct database *database, void *context)
{
    static const char sql[] =
        SELECT_ACCESS("t.scope, t.expires_at, t.dpop_jkt,"
                      " CASE WHEN t.kind = 'access' THEN t.issued_at ELSE 0 END",
                      "token_record t JOIN grant_record g ON g.id = t.grant_id",
                      "t.hash = ?1 AND t.kind IN ('access', 'personal')");
    const struct access_request *request = context;
    return read_access(sql_first(database, sql, SQL_VALUES(sql_digest(request->hash))), request);
}

enum store_result store_find_access(struct store *store, struct arena *arena,
                                    const struct digest *hash, struct access *access)
{
    return store_read(store, find_access,
                      &(struct access_request){.arena = arena, .hash = hash, .access = access});
}

/*
 * Only the latest tokens are read, because a machine's grant may have very many. The index orders
 * them within each kind.
 */
#define LATEST(kind)                                                                               \
    "(SELECT expires_at, used_at_ms" TOKENS_IN_ORDER("?1", kind, "DESC") " LIMIT 64)"
#define LATEST_ACCESS LATEST("'access'")
#define LATEST_REFRESH LATEST("'refresh'")
#define LATEST_PERSONAL LATEST("'personal'")

static enum store_result find_grant_access(struct database *database, void *context)
{
    static const char sql[] = SELECT_ACCESS("g.scope, (SELECT coalesce(max(expires_at), 0) FROM ("
                                            " SELECT * FROM " LATEST_ACCESS " AS a UNION ALL"
                                            " SELECT * FROM " LATEST_REFRESH " AS r UNION ALL"
                                            " SELECT * FROM " LATEST_PERSONAL " AS p"
                                            ") AS latest WHERE used_at_ms IS NULL), NULL, 0",
                                            "grant_record g", "g.id = ?1");
    const struct access_request *request = context;
    return read_access(sql_first(database, sql, SQL_VALUES(sql_integer(request->grant_id))),
                       request);
}

enum store_result store_find_grant_access(struct store *store, struct arena *arena,
                                          int64_t grant_id, struct access *access)
{
    return store_read(
        store, find_grant_access,
        &(struct access_request){.arena = arena, .grant_id = grant_id, .access = access});
}

struct holder_request {
    const struct principal *principal;
    const char *binding;
    const char *service;
};

#define SELECT_HELD(user)                                                                          \
    "SELECT 1 FROM grant_record g JOIN client_record c ON c.client_id = g.client_id"               \
    " WHERE g.user_id " user " AND g.client_id = ?2 AND g.binding = ?3 AND c.disabled = 0"         \
    " AND instr(' ' || g.scope, ' ' || ?4 || ':') > 0"

static enum store_result has_grant(struct database *database, void *context)
{
    const struct holder_request *request = context;
    struct row *row = sql_first(
        database, request->principal->user_id ? SELECT_HELD("= ?1") : SELECT_HELD("IS NULL"),
        SQL_VALUES(sql_text(request->principal->user_id), sql_text(request->principal->client_id),
                   sql_text(request->binding), sql_text(request->service)));
    return row ? STORE_OK : STORE_NOT_FOUND;
}

enum store_result store_has_grant(struct store *store, const struct principal *principal,
                                  const char *binding, const char *service)
{
    return store_read(store, has_grant, &(struct holder_request){principal, binding, service});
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
            "UPDATE grant_record SET last_used_at = ?2 WHERE id = ?1 AND last_used_at IS DISTINCT "
            "FROM ?2",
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
