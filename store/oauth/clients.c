#include "store/oauth/clients.h"

#include "core/base/memory.h"
#include "store/audit/audit.h"
#include "store/oauth/eviction.h"

#define SELECT_CLIENT                                                                              \
    "SELECT client_id, kind, name, metadata, disabled, created_at, secret_hash,"                   \
    " registration_hash, service, scope, fetched_at, fresh_until, service_identity,"               \
    " workload_issuer, workload_subject, workload_reuse"                                           \
    " FROM client_record"

static const char *const kind_names[] = {
    [CLIENT_DYNAMIC] = "dynamic",
    [CLIENT_CIMD] = "cimd",
    [CLIENT_PREREGISTERED] = "preregistered",
};

const char *client_kind_name(enum client_kind kind)
{
    return kind_names[kind];
}

static enum client_kind kind_named(struct slice name)
{
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        if (slice_is(name, kind_names[kind]))
            return (enum client_kind)kind;
    }
    return CLIENT_DYNAMIC;
}

static const struct digest *optional_digest(struct row *row, int column, struct arena *arena)
{
    if (row_is_null(row, column))
        return NULL;
    struct digest *digest = arena_new(arena, sizeof *digest);
    *digest = row_digest(row, column);
    return digest;
}

static struct stored_client read_client(struct row *row, struct arena *arena)
{
    return (struct stored_client){
        .id = row_text(row, 0, arena),
        .kind = kind_named(row_slice(row, 1, arena)),
        .name = row_text(row, 2, arena),
        .metadata = row_text(row, 3, arena),
        .disabled = row_integer(row, 4),
        .created_at = row_integer(row, 5),
        .secret_hash = optional_digest(row, 6, arena),
        .registration_hash = optional_digest(row, 7, arena),
        .service = row_text(row, 8, arena),
        .scope = row_text(row, 9, arena),
        .fetched_at = row_integer(row, 10),
        .fresh_until = row_integer(row, 11),
        .service_identity = row_text(row, 12, arena),
        .workload = {row_text(row, 13, arena), row_text(row, 14, arena), row_integer(row, 15)},
    };
}

struct client_write {
    const struct stored_client *client;
    int64_t unused_limit;
};

static bool renew_document(struct database *database, const struct stored_client *client)
{
    return sql_changes(database,
                       "UPDATE client_record SET name = ?2, metadata = ?3, fetched_at = ?4,"
                       " fresh_until = ?5 WHERE client_id = ?1 AND kind = 'cimd'",
                       SQL_VALUES(sql_text(client->id), sql_text(client->name),
                                  sql_text(client->metadata), sql_integer(client->fetched_at),
                                  sql_integer(client->fresh_until))) > 0;
}

static void insert_client(struct database *database, const struct stored_client *client)
{
    sql_run(database,
            "INSERT INTO client_record (client_id, kind, name, metadata, created_at, secret_hash,"
            " registration_hash, service, scope, fetched_at, fresh_until, network,"
            " service_identity, workload_issuer, workload_subject, workload_reuse)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, coalesce(?12, ''),"
            " (SELECT identity FROM service_record WHERE name = ?8), ?13, ?14, ?15)",
            SQL_VALUES(sql_text(client->id), sql_text(client_kind_name(client->kind)),
                       sql_text(client->name), sql_text(client->metadata),
                       sql_integer(client->created_at), sql_digest(client->secret_hash),
                       sql_digest(client->registration_hash), sql_text(client->service),
                       sql_text(client->scope), sql_integer(client->fetched_at),
                       sql_integer(client->fresh_until), sql_text(client->network),
                       sql_text(client->workload.issuer), sql_text(client->workload.subject),
                       sql_integer(client->workload.may_reuse)));
    sql_audit(database, &(struct audit_event){.event = "client.registered",
                                              .client_id = client->id,
                                              .service = client->service,
                                              .detail = client->name});
}

static enum store_result add_client(struct database *database, void *context)
{
    const struct client_write *write = context;
    const struct stored_client *client = write->client;
    if (client->kind != CLIENT_CIMD || !renew_document(database, client))
        insert_client(database, client);
    if (client->kind != CLIENT_PREREGISTERED)
        sql_evict_unused_clients(database, client->id, write->unused_limit);
    return STORE_OK;
}

enum store_result store_add_client(struct store *store, const struct stored_client *client,
                                   int64_t unused_limit)
{
    return store_write(store, add_client, &(struct client_write){client, unused_limit});
}

static enum store_result update_client(struct database *database, void *context)
{
    const struct client_write *write = context;
    const struct stored_client *client = write->client;
    if (!sql_changes(database,
                     "UPDATE client_record SET name = ?2, metadata = ?3, secret_hash = ?4"
                     " WHERE client_id = ?1",
                     SQL_VALUES(sql_text(client->id), sql_text(client->name),
                                sql_text(client->metadata), sql_digest(client->secret_hash))))
        return STORE_NOT_FOUND;
    sql_audit(database, &(struct audit_event){.event = "client.updated",
                                              .client_id = client->id,
                                              .detail = client->name});
    sql_evict_unused_clients(database, client->id, write->unused_limit);
    return STORE_OK;
}

enum store_result store_update_client(struct store *store, const struct stored_client *client,
                                      int64_t unused_limit)
{
    return store_write(store, update_client, &(struct client_write){client, unused_limit});
}

struct client_query {
    const char *client_id;
    struct arena *arena;
    struct stored_client *client;
};

static enum store_result withdraw_document(struct database *database, void *context)
{
    const struct client_query *query = context;
    sql_run(database,
            "UPDATE client_record SET fetched_at = 0, fresh_until = 0 WHERE client_id = ?1",
            SQL_VALUES(sql_text(query->client_id)));
    return STORE_OK;
}

enum store_result store_withdraw_document(struct store *store, const char *client_id)
{
    return store_write(store, withdraw_document, &(struct client_query){.client_id = client_id});
}

static enum store_result remove_client(struct database *database, void *context)
{
    const struct client_query *query = context;
    if (!sql_changes(database, "DELETE FROM client_record WHERE client_id = ?1",
                     SQL_VALUES(sql_text(query->client_id))))
        return STORE_NOT_FOUND;
    sql_audit(database,
              &(struct audit_event){.event = "client.removed", .client_id = query->client_id});
    return STORE_OK;
}

enum store_result store_remove_client(struct store *store, const char *client_id)
{
    return store_write(store, remove_client, &(struct client_query){.client_id = client_id});
}

static enum store_result find_client(struct database *database, void *context)
{
    const struct client_query *query = context;
    struct row *row = sql_first(database, SELECT_CLIENT " WHERE client_id = ?1",
                                SQL_VALUES(sql_text(query->client_id)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->client = read_client(row, query->arena);
    return STORE_OK;
}

enum store_result store_find_client(struct store *store, struct arena *arena, const char *client_id,
                                    struct stored_client *client)
{
    return store_read(store, find_client, &(struct client_query){client_id, arena, client});
}

struct workload_query {
    struct arena *arena;
    const struct workload *workload;
    const char *service;
    const char **client_id;
};

static enum store_result find_workload(struct database *database, void *context)
{
    const struct workload_query *query = context;
    struct row *row = sql_first(
        database,
        "SELECT client_id, CASE service WHEN ?3 THEN 1 ELSE 0 END AS fits FROM client_record"
        " WHERE workload_issuer IN (?1, ?1 || '/', rtrim(?1, '/'))"
        " AND workload_subject = ?2 AND disabled = 0"
        " ORDER BY fits DESC LIMIT 2",
        SQL_VALUES(sql_text(query->workload->issuer), sql_text(query->workload->subject),
                   sql_text(query->service)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->client_id = row_text(row, 0, query->arena);
    int64_t fits = row_integer(row, 1);
    row = sql_next(row);
    return row && row_integer(row, 1) == fits ? STORE_CONFLICT : STORE_OK;
}

enum store_result store_find_workload(struct store *store, struct arena *arena,
                                      const struct workload *workload, const char *service,
                                      const char **client_id)
{
    return store_read(store, find_workload,
                      &(struct workload_query){arena, workload, service, client_id});
}

struct client_walk {
    void (*visit)(void *context, const struct stored_client *client);
    void *context;
};

static enum store_result each_client(struct database *database, void *context)
{
    const struct client_walk *walk = context;
    for (struct row *row = sql_first(database, SELECT_CLIENT " ORDER BY created_at, rowid", NULL);
         row; row = sql_next(row)) {
        struct arena arena = {0};
        struct stored_client client = read_client(row, &arena);
        walk->visit(walk->context, &client);
        arena_free(&arena);
    }
    return STORE_OK;
}

enum store_result store_each_client(struct store *store,
                                    void (*visit)(void *context, const struct stored_client *),
                                    void *context)
{
    return store_read(store, each_client, &(struct client_walk){visit, context});
}
