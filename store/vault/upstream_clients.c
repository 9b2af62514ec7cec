#include "store/vault/upstream_clients.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

#define BINDING_PARTS 3

struct client_query {
    const struct vault *vault;
    struct arena *arena;
    const struct service *service;
    struct upstream_client_row client;
};

static struct strings binding_of(const struct client_query *query)
{
    const char **parts = arena_array(query->arena, BINDING_PARTS, sizeof *parts);
    parts[0] = "upstream client";
    parts[1] = query->service->name;
    parts[2] = query->service->backend.connection.destination;
    return (struct strings){parts, BINDING_PARTS};
}

static enum store_result find_client(struct database *database, void *context)
{
    struct client_query *query = context;
    struct arena *arena = query->arena;
    struct row *row =
        sql_first(database,
                  "SELECT issuer, client_id, redirect_uri, sealed, confirmed_at"
                  " FROM upstream_client_record WHERE service = ?1 AND destination = ?2",
                  SQL_VALUES(sql_text(query->service->name),
                             sql_text(query->service->backend.connection.destination)));
    if (!row)
        return STORE_NOT_FOUND;
    query->client = (struct upstream_client_row){
        .issuer = row_text(row, 0, arena),
        .client_id = row_text(row, 1, arena),
        .redirect_uri = row_text(row, 2, arena),
        .confirmed_at = row_integer(row, 4),
    };
    if (!row_is_null(row, 3))
        query->client.registration =
            vault_unseal(query->vault, arena, binding_of(query), row_slice(row, 3, arena));
    return STORE_OK;
}

enum store_result store_find_upstream_client(const struct vault *vault, struct arena *arena,
                                             const struct service *service,
                                             struct upstream_client_row *client)
{
    struct client_query query = {.vault = vault, .arena = arena, .service = service};
    enum store_result result = store_read(vault->store, find_client, &query);
    *client = query.client;
    return result;
}

static enum store_result save_client(struct database *database, void *context)
{
    const struct client_query *query = context;
    const struct upstream_client_row *client = &query->client;
    struct sql_value sealed = {.type = SQL_TYPE_BLOB};
    if (client->registration.data)
        sealed.bytes =
            vault_seal(query->vault, query->arena, binding_of(query), client->registration);
    sql_run(database,
            "INSERT INTO upstream_client_record"
            " (service, destination, issuer, client_id, redirect_uri, sealed, confirmed_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (service) DO UPDATE SET"
            " destination = ?2, issuer = ?3, client_id = ?4, redirect_uri = ?5, sealed = ?6,"
            " confirmed_at = ?7",
            SQL_VALUES(sql_text(query->service->name),
                       sql_text(query->service->backend.connection.destination),
                       sql_text(client->issuer), sql_text(client->client_id),
                       sql_text(client->redirect_uri), sealed, sql_integer(sql_now(database))));
    struct audit_event event = {.event = "upstream.registered", .service = query->service->name};
    event.detail = text_visible(query->arena, client->issuer, 200);
    if (client->registration.data)
        sql_audit(database, &event);
    return STORE_OK;
}

enum store_result store_save_upstream_client(const struct vault *vault,
                                             const struct service *service,
                                             const struct upstream_client_row *client)
{
    struct arena arena = {0};
    struct client_query query = {vault, &arena, service, *client};
    enum store_result result = store_write(vault->store, save_client, &query);
    arena_free(&arena);
    return result;
}

static enum store_result forget_client(struct database *database, void *context)
{
    const char *const *key = context;
    sql_run(database, "DELETE FROM upstream_client_record WHERE service = ?1 AND client_id = ?2",
            SQL_VALUES(sql_text(key[0]), sql_text(key[1])));
    return STORE_OK;
}

enum store_result store_forget_upstream_client(struct store *store, const char *service,
                                               const char *client_id)
{
    const char *key[] = {service, client_id};
    return store_write(store, forget_client, (void *)key);
}
