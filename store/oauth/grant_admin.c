#include "store/oauth/grant_admin.h"

#include "store/audit/actor.h"
#include "store/oauth/grant_row.h"

/*
 * Clauses for a grant `g`. ?1 to ?3 are the filter's user, client and service, and ?4 is the time.
 */
#define JOIN_USER " LEFT JOIN user_record u ON u.id = g.user_id"
#define MATCHES_FILTER                                                                             \
    " (?1 IS NULL OR u.name = lower(?1)) AND (?2 IS NULL OR g.client_id = ?2)"                     \
    " AND (?3 IS NULL OR g.service = ?3)"
#define IS_LIVE " t.expires_at > ?4 AND t.used_at_ms IS NULL"

#define SELECT_ENTRIES                                                                             \
    "SELECT g.id, u.name, g.client_id, c.name, c.kind, g.redirect_uri, g.label, g.service,"        \
    " g.scope, g.created_at, g.last_used_at,"                                                      \
    " (SELECT max(expires_at) FROM token_record t WHERE grant_id = g.id AND" IS_LIVE "),"          \
    " g.user_id, u.group_names, u.admin, g.binding, u.disabled, c.disabled, g.flow"                \
    " FROM grant_record g" JOIN_USER " LEFT JOIN client_record c ON c.client_id = g.client_id"

#define SELECT_GRANTS(condition)                                                                   \
    SELECT_ENTRIES " WHERE " condition " AND" MATCHES_FILTER                                       \
                   " AND g.id < ?5 AND CASE WHEN g.client_id IS NULL THEN ?6 ELSE ?7 END = 1"      \
                   " AND EXISTS (SELECT 1 FROM token_record t WHERE grant_id = g.id AND" IS_LIVE   \
                   ")"                                                                             \
                   " ORDER BY g.id DESC LIMIT coalesce(nullif(?8, 0), " SQL_NO_LIMIT ")"

/* SQLite uses no index for a condition that may be switched off, so each has its own statement. */
static const char *grant_statement(const struct grant_filter *filter)
{
    if (filter->user)
        return SELECT_GRANTS("g.user_id = (SELECT id FROM user_record WHERE name = lower(?1))");
    return filter->client_id ? SELECT_GRANTS("g.client_id = ?2") : SELECT_GRANTS("true");
}

static struct grant_entry *read_grant_entry(struct row *row, struct arena *arena)
{
    struct grant_entry *entry = arena_new(arena, sizeof *entry);
    *entry = (struct grant_entry){
        .id = row_integer(row, 0),
        .user = row_text(row, 1, arena),
        .client_id = row_text(row, 2, arena),
        .client_name = row_text(row, 3, arena),
        .client_kind = row_text(row, 4, arena),
        .redirect_uri = row_text(row, 5, arena),
        .label = row_text(row, 6, arena),
        .service = row_text(row, 7, arena),
        .scope = row_text(row, 8, arena),
        .created_at = row_integer(row, 9),
        .last_used_at = row_integer(row, 10),
        .expires_at = row_integer(row, 11),
        .binding = row_text(row, 15, arena),
        .user_disabled = row_integer(row, 16),
        .client_disabled = row_integer(row, 17),
        .flow = row_text(row, 18, arena),
    };
    entry->principal = (struct principal){
        .user_id = row_text(row, 12, arena),
        .user_name = entry->user,
        .client_id = entry->client_id,
        .groups = strings_split(arena, row_text(row, 13, arena)),
        .admin = row_integer(row, 14),
    };
    return entry;
}

struct grant_listing {
    struct arena *arena;
    const struct grant_filter *filter;
    struct grant_entry **tail;
};

static enum store_result list_grants(struct database *database, void *context)
{
    struct grant_listing *listing = context;
    const struct grant_filter *filter = listing->filter;
    struct arena *arena = listing->arena;
    const struct sql_value *values = SQL_VALUES(
        sql_text(filter->user), sql_text(filter->client_id), sql_text(filter->service),
        sql_integer(sql_now(database)), sql_integer(filter->before ? filter->before : INT64_MAX),
        sql_integer(filter->selection != GRANTS_OF_CLIENTS),
        sql_integer(filter->selection != GRANTS_PERSONAL), sql_integer(filter->limit));
    for (struct row *row = sql_first(database, grant_statement(filter), values); row;
         row = sql_next(row)) {
        struct grant_entry *entry = read_grant_entry(row, arena);
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_grants(struct store *store, struct arena *arena,
                                    const struct grant_filter *filter, struct grant_entry **first)
{
    *first = NULL;
    return store_read(store, list_grants, &(struct grant_listing){arena, filter, first});
}

struct entry_request {
    struct arena *arena;
    int64_t id;
    struct grant_entry **entry;
};

static enum store_result find_grant_entry(struct database *database, void *context)
{
    const struct entry_request *request = context;
    struct row *row = sql_first(database, SELECT_ENTRIES " WHERE g.id = ?1",
                                SQL_VALUES(sql_integer(request->id), sql_text(NULL), sql_text(NULL),
                                           sql_integer(sql_now(database))));
    *request->entry = row ? read_grant_entry(row, request->arena) : NULL;
    return STORE_OK;
}

enum store_result store_find_grant_entry(struct store *store, struct arena *arena, int64_t id,
                                         struct grant_entry **entry)
{
    return store_read(store, find_grant_entry, &(struct entry_request){arena, id, entry});
}

struct token_listing {
    struct arena *arena;
    const struct grant_filter *filter;
    struct token_entry **tail;
};

static enum store_result list_tokens(struct database *database, void *context)
{
    struct token_listing *listing = context;
    const struct grant_filter *filter = listing->filter;
    struct arena *arena = listing->arena;
    for (struct row *row =
             sql_first(database,
                       "SELECT t.id, t.kind, g.id, u.name, g.client_id, g.label, g.service,"
                       " t.scope, t.issued_at, t.expires_at,"
                       " CASE t.kind WHEN 'refresh' THEN g.dpop_jkt ELSE t.dpop_jkt END"
                       " FROM token_record t JOIN grant_record g ON g.id = t.grant_id" JOIN_USER
                       " WHERE" MATCHES_FILTER " AND" IS_LIVE " ORDER BY t.id DESC",
                       SQL_VALUES(sql_text(filter->user), sql_text(filter->client_id),
                                  sql_text(filter->service), sql_integer(sql_now(database))));
         row; row = sql_next(row)) {
        struct token_entry *entry = arena_new(arena, sizeof *entry);
        *entry = (struct token_entry){
            .id = row_integer(row, 0),
            .kind = row_text(row, 1, arena),
            .grant_id = row_integer(row, 2),
            .user = row_text(row, 3, arena),
            .client_id = row_text(row, 4, arena),
            .label = row_text(row, 5, arena),
            .service = row_text(row, 6, arena),
            .scope = row_text(row, 7, arena),
            .issued_at = row_integer(row, 8),
            .expires_at = row_integer(row, 9),
            .dpop_jkt = row_text(row, 10, arena),
        };
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_tokens(struct store *store, struct arena *arena,
                                    const struct grant_filter *filter, struct token_entry **first)
{
    *first = NULL;
    return store_read(store, list_tokens, &(struct token_listing){arena, filter, first});
}

struct revocation {
    int64_t id;
    const char *owner_id;
    const char *actor;
};

static enum store_result revoke_grant(struct database *database, void *context)
{
    const struct revocation *revocation = context;
    struct row *row =
        sql_first(database,
                  "SELECT g.id, " GRANT_COLUMNS " FROM grant_record g" JOIN_USER
                  " WHERE g.id = ?1 AND (?2 IS NULL OR g.user_id = ?2)",
                  SQL_VALUES(sql_integer(revocation->id), sql_text(revocation->owner_id)));
    if (!row)
        return STORE_NOT_FOUND;
    struct arena arena = {0};
    struct grant grant = row_grant(row, &arena);
    sql_end_grant(database, &grant, actor_phrase(&arena, revocation->actor));
    arena_free(&arena);
    return STORE_OK;
}

enum store_result store_revoke_grant(struct store *store, int64_t id, const char *owner_id,
                                     const char *actor)
{
    struct revocation revocation = {id, owner_id, actor};
    return owner_id ? store_write(store, revoke_grant, &revocation)
                    : store_write_as_admin(store, actor, revoke_grant, &revocation);
}

static enum store_result revoke_token(struct database *database, void *context)
{
    struct revocation revocation = *(const struct revocation *)context;
    revocation.id = sql_scalar(database, "SELECT grant_id FROM token_record WHERE id = ?1",
                               SQL_VALUES(sql_integer(revocation.id)));
    return revoke_grant(database, &revocation);
}

enum store_result store_revoke_token(struct store *store, int64_t id, const char *actor)
{
    return store_write_as_admin(store, actor, revoke_token,
                                &(struct revocation){.id = id, .actor = actor});
}
