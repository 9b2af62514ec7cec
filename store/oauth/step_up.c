#include "store/oauth/step_up.h"

#include "store/sql/sql.h"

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
    /* Of two tools with one name, the last is kept. */
    for (size_t i = request->tools.count; i > 0; i--) {
        const struct tool_summary *tool = &request->tools.items[i - 1];
        sql_run(database,
                "INSERT INTO tool_record (service, user_id, name, read_only)"
                " VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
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
