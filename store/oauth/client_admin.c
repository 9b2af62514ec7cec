#include "store/oauth/client_admin.h"

#include "store/audit/actor.h"

struct client_listing {
    struct arena *arena;
    const struct client_filter *filter;
    struct client_entry **tail;
};

static enum store_result list_clients(struct database *database, void *context)
{
    struct client_listing *listing = context;
    const struct client_filter *filter = listing->filter;
    struct arena *arena = listing->arena;
    for (struct row *row = sql_first(
             database,
             "SELECT rowid, client_id, name, kind, disabled, created_at,"
             " (SELECT count(*) FROM grant_record WHERE client_id = c.client_id)"
             " FROM client_record c WHERE rowid < ?3"
             " AND (?2 = 0 OR EXISTS (SELECT 1 FROM grant_record WHERE client_id = c.client_id))"
             " AND (?1 IS NULL OR instr(lower(name), lower(?1)) > 0"
             "  OR instr(lower(client_id), lower(?1)) > 0)"
             " ORDER BY rowid DESC LIMIT ?4",
             SQL_VALUES(sql_text(filter->search), sql_integer(filter->only_connected),
                        sql_integer(filter->before ? filter->before : INT64_MAX),
                        sql_integer(filter->limit)));
         row; row = sql_next(row)) {
        struct client_entry *entry = arena_new(arena, sizeof *entry);
        *entry = (struct client_entry){
            .position = row_integer(row, 0),
            .id = row_text(row, 1, arena),
            .name = row_text(row, 2, arena),
            .kind = row_text(row, 3, arena),
            .disabled = row_integer(row, 4),
            .created_at = row_integer(row, 5),
            .grants = row_integer(row, 6),
        };
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_clients(struct store *store, struct arena *arena,
                                     const struct client_filter *filter,
                                     struct client_entry **first)
{
    *first = NULL;
    return store_read(store, list_clients, &(struct client_listing){arena, filter, first});
}

/* A statement that has nothing to change touches no row, and so leaves no audit row. */
static const struct change_rule {
    const char *sql;
    const char *event;
} change_rules[] = {
    [CLIENT_DISABLE] =
        {"UPDATE client_record SET disabled = 1 WHERE client_id = ?1 AND disabled = 0",
         "client.disabled"},
    [CLIENT_ENABLE] =
        {"UPDATE client_record SET disabled = 0 WHERE client_id = ?1 AND disabled = 1",
         "client.enabled"},
    [CLIENT_REMOVE] = {"DELETE FROM client_record WHERE client_id = ?1", "client.removed"},
};

struct change_request {
    const char *client_id;
    const struct change_rule *rule;
    const char *actor;
};

static enum store_result change_client(struct database *database, void *context)
{
    const struct change_request *request = context;
    const struct sql_value *id = SQL_VALUES(sql_text(request->client_id));
    if (!sql_first(database, "SELECT 1 FROM client_record WHERE client_id = ?1", id))
        return STORE_NOT_FOUND;
    if (sql_changes(database, request->rule->sql, id))
        sql_audit_by(
            database, request->actor,
            (struct audit_event){.event = request->rule->event, .client_id = request->client_id});
    return STORE_OK;
}

enum store_result store_change_client(struct store *store, const char *client_id,
                                      enum client_change change, const char *actor)
{
    return store_write_as_admin(store, actor, change_client,
                                &(struct change_request){client_id, &change_rules[change], actor});
}
