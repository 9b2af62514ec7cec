#include "store/oauth/step_up.h"

#include "store/sqlite/sql.h"

#define WHAT_BYTES_MAX 256
#define REFUSAL_KEPT_SECONDS 3600

static enum store_result note_refusal(struct database *database, void *context)
{
    const struct refusal *refusal = context;
    int64_t now = sql_now(database);
    sql_run(database, "DELETE FROM refusal_record WHERE user_id = ?1 AND at < ?2",
            SQL_VALUES(sql_text(refusal->user_id), sql_integer(now - REFUSAL_KEPT_SECONDS)));
    sql_run(database,
            "INSERT OR REPLACE INTO refusal_record (user_id, client_id, service, scope, what, at)"
            " VALUES (?1, ?2, ?3, ?4, substr(?5, 1, ?7), ?6)",
            SQL_VALUES(sql_text(refusal->user_id), sql_text(refusal->client_id),
                       sql_text(refusal->service), sql_text(refusal->scope),
                       sql_text(refusal->what), sql_integer(now), sql_integer(WHAT_BYTES_MAX)));
    return STORE_OK;
}

void store_note_refusal_later(struct store *store, const struct refusal *refusal)
{
    struct arena arena = {0};
    struct refusal *copy = arena_new(&arena, sizeof *copy);
    *copy = (struct refusal){
        .user_id = arena_string(&arena, refusal->user_id),
        .client_id = arena_string(&arena, refusal->client_id),
        .service = arena_string(&arena, refusal->service),
        .scope = arena_string(&arena, refusal->scope),
        .what =
            arena_text(&arena, slice_first(slice_of(refusal->what), 4 * (size_t)WHAT_BYTES_MAX)),
    };
    store_write_later(store, note_refusal, copy, &arena);
}

struct refusal_request {
    struct arena *arena;
    struct refusal *refusal;
};

static enum store_result find_refusal(struct database *database, void *context)
{
    const struct refusal_request *request = context;
    struct refusal *refusal = request->refusal;
    struct row *row = sql_first(database,
                                "SELECT scope, what, at FROM refusal_record"
                                " WHERE user_id = ?1 AND client_id = ?2 AND service = ?3",
                                SQL_VALUES(sql_text(refusal->user_id), sql_text(refusal->client_id),
                                           sql_text(refusal->service)));
    if (!row)
        return STORE_NOT_FOUND;
    refusal->scope = row_text(row, 0, request->arena);
    refusal->what = row_text(row, 1, request->arena);
    refusal->at = row_integer(row, 2);
    return STORE_OK;
}

enum store_result store_find_refusal(struct store *store, struct arena *arena,
                                     struct refusal *refusal)
{
    return store_write(store, find_refusal, &(struct refusal_request){arena, refusal});
}

struct tools_request {
    struct arena *arena;
    const char *service;
    const char *user_id;
    struct tool_summaries tools;
};

static enum store_result record_tools(struct database *database, void *context)
{
    const struct tools_request *request = context;
    sql_run(database, "DELETE FROM tool_record WHERE service = ?1 AND user_id = ?2",
            SQL_VALUES(sql_text(request->service), sql_text(request->user_id)));
    for (size_t i = 0; i < request->tools.count; i++) {
        const struct tool_summary *tool = &request->tools.items[i];
        sql_run(database,
                "INSERT OR REPLACE INTO tool_record (service, user_id, name, read_only)"
                " VALUES (?1, ?2, ?3, ?4)",
                SQL_VALUES(sql_text(request->service), sql_text(request->user_id),
                           sql_text(tool->name), sql_integer(tool->read_only)));
    }
    return STORE_OK;
}

void store_record_tools_later(struct store *store, const char *service, const char *user_id,
                              struct tool_summaries tools)
{
    struct arena arena = {0};
    struct tool_summary *items = arena_array(&arena, tools.count, sizeof *items);
    for (size_t i = 0; i < tools.count; i++) {
        items[i].name = arena_string(&arena, tools.items[i].name);
        items[i].read_only = tools.items[i].read_only;
    }
    struct tools_request *request = arena_new(&arena, sizeof *request);
    request->service = arena_string(&arena, service);
    request->user_id = arena_string(&arena, user_id ? user_id : "");
    request->tools = (struct tool_summaries){items, tools.count};
    store_write_later(store, record_tools, request, &arena);
}

static enum store_result find_tools(struct database *database, void *context)
{
    struct tools_request *request = context;
    struct row *row = sql_first(database,
                                "SELECT name, read_only, count(*) OVER () FROM tool_record"
                                " WHERE service = ?1 AND user_id = (SELECT max(user_id)"
                                "  FROM tool_record WHERE service = ?1 AND user_id IN (?2, ''))"
                                " ORDER BY name",
                                SQL_VALUES(sql_text(request->service), sql_text(request->user_id)));
    size_t total = row ? (size_t)row_integer(row, 2) : 0;
    struct tool_summary *items = arena_array(request->arena, total, sizeof *items);
    size_t count = 0;
    for (; row; row = sql_next(row))
        items[count++] =
            (struct tool_summary){row_text(row, 0, request->arena), row_integer(row, 1)};
    request->tools = (struct tool_summaries){items, count};
    return STORE_OK;
}

enum store_result store_find_tools(struct store *store, struct arena *arena, const char *service,
                                   const char *user_id, struct tool_summaries *tools)
{
    struct tools_request request = {.arena = arena, .service = service, .user_id = user_id};
    enum store_result result = store_read(store, find_tools, &request);
    *tools = request.tools;
    return result;
}
