#include "store/vault/connections.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

struct status_query {
    const char *user_id;
    const struct service *service;
    struct connection_status *status;
};

static enum store_result read_status(struct database *database, void *context)
{
    const struct status_query *query = context;
    const struct connection_settings *settings = &query->service->backend.connection;
    struct connection_status *status = query->status;
    struct arena arena = {0};
    size_t held = 0;
    int64_t stamp = 0;
    for (struct row *row =
             sql_first(database,
                       "SELECT name, serial FROM connection_record"
                       " WHERE user_id = ?1 AND service = ?2 AND destination = ?3",
                       SQL_VALUES(sql_text(query->user_id), sql_text(query->service->name),
                                  sql_text(settings->destination)));
         row; row = sql_next(row)) {
        const char *name = row_text(row, 0, &arena);
        const struct secret_setting *secret = connection_secret_named(settings, name);
        if (secret)
            status->has_secret[secret - settings->secrets] = true;
        else if (!*name && settings->oauth.enabled)
            status->has_oauth = true;
        else
            continue;
        held++;
        stamp ^= row_integer(row, 1);
    }
    arena_free(&arena);
    status->is_complete = held == settings->secret_count + settings->oauth.enabled;
    status->stamp = status->is_complete ? stamp : 0;
    return STORE_OK;
}

enum store_result store_connection_status(struct store *store, const char *user_id,
                                          const struct service *service,
                                          struct connection_status *status)
{
    *status = (struct connection_status){0};
    return store_read(store, read_status, &(struct status_query){user_id, service, status});
}

struct listing {
    struct arena *arena;
    const struct connection_filter *filter;
    struct connection_entry **tail;
};

#define LISTED                                                                                     \
    "SELECT u.name, c.service, c.kind, nullif(c.name, ''), c.destination, c.serial, c.created_at," \
    " u.id"                                                                                        \
    " FROM user_record u JOIN connection_record c ON c.user_id = u.id"                             \
    " WHERE c.service = coalesce(?2, c.service) AND c.kind = coalesce(?3, c.kind)"                 \
    " AND c.name = coalesce(?4, c.name) AND ?5 IN (0, c.serial)"
#define IN_ORDER " ORDER BY u.name, c.service, c.name"

static enum store_result list_connections(struct database *database, void *context)
{
    struct listing *listing = context;
    const struct connection_filter *filter = listing->filter;
    struct arena *arena = listing->arena;
    const char *sql = filter->user ? LISTED " AND u.name = ?1" IN_ORDER : LISTED IN_ORDER;
    for (struct row *row = sql_first(database, sql,
                                     SQL_VALUES(sql_text(filter->user), sql_text(filter->service),
                                                sql_text(filter->kind), sql_text(filter->name),
                                                sql_integer(filter->serial)));
         row; row = sql_next(row)) {
        struct connection_entry *entry = arena_new(arena, sizeof *entry);
        *entry = (struct connection_entry){
            .user_id = row_text(row, 7, arena),
            .user = row_text(row, 0, arena),
            .service = row_text(row, 1, arena),
            .kind = row_text(row, 2, arena),
            .name = row_text(row, 3, arena),
            .destination = row_text(row, 4, arena),
            .serial = row_integer(row, 5),
            .created_at = row_integer(row, 6),
        };
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_connections(struct store *store, struct arena *arena,
                                         const struct connection_filter *filter,
                                         struct connection_entry **first)
{
    *first = NULL;
    return store_read(store, list_connections, &(struct listing){arena, filter, first});
}

struct removal {
    const struct connection_filter *filter;
    const char *cause;
};

static enum store_result remove_connections(struct database *database, void *context)
{
    const struct removal *removal = context;
    struct arena arena = {0};
    struct connection_entry *first = NULL;
    list_connections(database, &(struct listing){&arena, removal->filter, &first});
    enum store_result result = first ? STORE_OK : STORE_NOT_FOUND;
    for (const struct connection_entry *entry = first; entry; entry = entry->next) {
        sql_run(database, "DELETE FROM connection_record WHERE user_id = ?1 AND serial = ?2",
                SQL_VALUES(sql_text(entry->user_id), sql_integer(entry->serial)));
        struct audit_event event = {
            .event = "connection.removed", .user = entry->user, .service = entry->service};
        event.detail = entry->name
                           ? arena_format(&arena, "secret %s, %s", entry->name, removal->cause)
                           : arena_format(&arena, "oauth, %s", removal->cause);
        sql_audit(database, &event);
    }
    arena_free(&arena);
    return result;
}

enum store_result store_remove_connections(struct store *store,
                                           const struct connection_filter *filter,
                                           const char *cause)
{
    return store_write(store, remove_connections, &(struct removal){filter, cause});
}
