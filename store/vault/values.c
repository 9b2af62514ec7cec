#include "store/vault/values.h"

#include "core/crypto/random.h"
#include "store/audit/actor.h"

#define BINDING_PARTS 5

struct connection connection_of(const char *user_id, const struct service *service)
{
    return (struct connection){user_id, service->name, service->backend.connection.destination};
}

static const char *kind_of(const char *name)
{
    return name ? CONNECTION_SECRET : CONNECTION_OAUTH;
}

static struct strings binding_of(struct arena *arena, const struct connection *connection,
                                 const char *name)
{
    const char **parts = arena_array(arena, BINDING_PARTS, sizeof *parts);
    parts[0] = connection->user_id;
    parts[1] = connection->service;
    parts[2] = kind_of(name);
    parts[3] = name ? name : "";
    parts[4] = connection->destination;
    return (struct strings){parts, BINDING_PARTS};
}

static struct sql_value sealed_value(const struct vault *vault, struct arena *arena,
                                     const struct connection *connection, const char *name,
                                     struct slice value)
{
    struct slice sealed = vault_seal(vault, arena, binding_of(arena, connection, name), value);
    return (struct sql_value){.type = SQL_TYPE_BLOB, .bytes = sealed};
}

struct slice connection_unseal(const struct vault *vault, struct arena *arena,
                               const struct connection *connection, const char *name,
                               struct slice sealed)
{
    return vault_unseal(vault, arena, binding_of(arena, connection, name), sealed);
}

struct reading {
    const struct vault *vault;
    struct arena *arena;
    const struct connection *connection;
    struct connection_value *value;
};

static enum store_result read_value(struct database *database, void *context)
{
    const struct reading *reading = context;
    const struct connection *connection = reading->connection;
    struct connection_value *value = reading->value;
    struct arena *arena = reading->arena;
    struct row *row = sql_first(
        database,
        "SELECT sealed, serial, version FROM connection_record"
        " WHERE user_id = ?1 AND service = ?2 AND name = coalesce(?3, '') AND destination = ?4",
        SQL_VALUES(sql_text(connection->user_id), sql_text(connection->service),
                   sql_text(value->name), sql_text(connection->destination)));
    if (!row)
        return STORE_NOT_FOUND;
    value->value =
        connection_unseal(reading->vault, arena, connection, value->name, row_slice(row, 0, arena));
    value->serial = row_integer(row, 1);
    value->version = row_integer(row, 2);
    return value->value.data ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_connection_read(const struct vault *vault, struct arena *arena,
                                        const struct connection *connection,
                                        struct connection_value *value)
{
    return store_read(vault->store, read_value, &(struct reading){vault, arena, connection, value});
}

struct put {
    struct arena arena;
    const struct vault *vault;
    const struct connection *connection;
    const struct connection_value *values;
    size_t count;
    const char *actor;
};

static void put_value(struct database *database, struct put *put, const char *user_name,
                      const struct connection_value *value)
{
    const struct connection *connection = put->connection;
    struct arena *arena = &put->arena;
    const char *name = value->name;
    struct connection_value former = {.name = name};
    bool is_new = read_value(database, &(struct reading){put->vault, arena, connection, &former}) ==
                  STORE_NOT_FOUND;
    if (former.value.data && slice_equal(former.value, value->value))
        return;
    /* Removed rather than replaced, so that a login at a former upstream is revoked. */
    if (!name)
        sql_run(database,
                "DELETE FROM connection_record"
                " WHERE user_id = ?1 AND service = ?2 AND kind = 'oauth' AND destination != ?3",
                SQL_VALUES(sql_text(connection->user_id), sql_text(connection->service),
                           sql_text(connection->destination)));
    sql_run(database,
            "INSERT INTO connection_record"
            " (user_id, service, kind, name, destination, key_id, sealed, serial, created_at)"
            " VALUES (?1, ?2, ?3, coalesce(?4, ''), ?5, ?6, ?7, ?8, ?9)"
            " ON CONFLICT (user_id, service, kind, name) DO UPDATE SET destination = ?5,"
            " sealed = ?7, serial = ?8, created_at = ?9, version = 0, claimed_until_ms = 0",
            SQL_VALUES(sql_text(connection->user_id), sql_text(connection->service),
                       sql_text(kind_of(name)), sql_text(name), sql_text(connection->destination),
                       sql_text(put->vault->key_id),
                       sealed_value(put->vault, arena, connection, name, value->value),
                       sql_integer(random_serial()), sql_integer(sql_now(database))));
    struct audit_event event = {.user = user_name, .service = connection->service};
    event.event = is_new ? "connection.added" : "connection.changed";
    event.detail = name ? arena_format(arena, "secret %s", name) : CONNECTION_OAUTH;
    sql_audit_by(database, put->actor, event);
}

static enum store_result put_values(struct database *database, void *context)
{
    struct put *put = context;
    struct row *user =
        sql_first(database, "SELECT name FROM user_record WHERE id = ?1 AND disabled = 0",
                  SQL_VALUES(sql_text(put->connection->user_id)));
    if (!user)
        return STORE_NOT_FOUND;
    if (sql_scalar(database, "SELECT key_id != ?1 FROM connection_record LIMIT 1",
                   SQL_VALUES(sql_text(put->vault->key_id))))
        return STORE_CONFLICT;
    const char *user_name = row_text(user, 0, &put->arena);
    for (size_t i = 0; i < put->count; i++)
        put_value(database, put, user_name, &put->values[i]);
    /* Servers then look at their instances and watches again. */
    sql_run(database, "UPDATE server_record SET access_epoch = access_epoch + 1", NULL);
    return STORE_OK;
}

enum store_result store_connection_put(const struct vault *vault,
                                       const struct connection *connection,
                                       const struct connection_value *values, size_t count,
                                       const char *actor)
{
    struct put put = {
        .vault = vault, .connection = connection, .values = values, .count = count, .actor = actor};
    enum store_result result = store_write(vault->store, put_values, &put);
    arena_free(&put.arena);
    return result;
}

/* A statement that changes the row only if it is as it was read. ?4 is `argument`, ?5 the time. */
struct update {
    const char *sql;
    const struct connection *connection;
    const struct connection_value *read;
    struct sql_value argument;
};

#define AS_READ " WHERE user_id = ?1 AND serial = ?2 AND version = ?3"

static enum store_result run_update(struct database *database, void *context)
{
    const struct update *update = context;
    int64_t changed = sql_changes(database, update->sql,
                                  SQL_VALUES(sql_text(update->connection->user_id),
                                             sql_integer(update->read->serial),
                                             sql_integer(update->read->version), update->argument,
                                             sql_integer(sql_now_ms(database))));
    return changed ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_connection_claim(struct store *store, const struct connection *connection,
                                         const struct connection_value *read, int64_t milliseconds)
{
    /* A claim that ends further ahead than a new one would was made before the clock went back. */
    static const char sql[] = "UPDATE connection_record SET claimed_until_ms = ?5 + ?4" AS_READ
                              " AND claimed_until_ms NOT BETWEEN ?5 + 1 AND ?5 + 2 * ?4";
    return store_write(store, run_update,
                       &(struct update){sql, connection, read, sql_integer(milliseconds)});
}

enum store_result store_connection_release(struct store *store, const struct connection *connection,
                                           const struct connection_value *read)
{
    static const char sql[] =
        "UPDATE connection_record SET claimed_until_ms = ?4" AS_READ " AND claimed_until_ms > ?5";
    return store_write(store, run_update, &(struct update){sql, connection, read, sql_integer(0)});
}

static enum store_result swap_value(struct database *database, void *context)
{
    const struct update *update = context;
    int64_t changed = sql_changes(
        database,
        "UPDATE connection_record"
        " SET sealed = ?4, version = version + 1, claimed_until_ms = 0" AS_READ,
        SQL_VALUES(sql_text(update->connection->user_id), sql_integer(update->read->serial),
                   sql_integer(update->read->version), update->argument));
    return changed ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_connection_swap(const struct vault *vault,
                                        const struct connection *connection,
                                        const struct connection_value *read, struct slice value)
{
    struct arena arena = {0};
    struct update update = {.connection = connection, .read = read};
    update.argument = sealed_value(vault, &arena, connection, read->name, value);
    enum store_result result = store_write(vault->store, swap_value, &update);
    arena_free(&arena);
    return result;
}
