#include "store/vault/upstream_logins.h"

#include "store/sql/sql.h"

#define ATTEMPT_MS 1800000
#define ATTEMPTS_PER_USER 16
#define WANTED_BYTES_MAX 4096
#define BINDING_PARTS 4

struct attempt_query {
    const struct vault *vault;
    struct arena *arena;
    struct upstream_attempt *attempt;
};

static struct strings binding_of(const struct attempt_query *query)
{
    const struct connection *connection = &query->attempt->connection;
    const char **parts = arena_array(query->arena, BINDING_PARTS, sizeof *parts);
    parts[0] = "upstream attempt";
    parts[1] = connection->user_id;
    parts[2] = connection->service;
    parts[3] = connection->destination;
    return (struct strings){parts, BINDING_PARTS};
}

static enum store_result begin_attempt(struct database *database, void *context)
{
    const struct attempt_query *query = context;
    const struct upstream_attempt *attempt = query->attempt;
    const struct connection *connection = &attempt->connection;
    struct sql_value sealed = {.type = SQL_TYPE_BLOB};
    sealed.bytes = vault_seal(query->vault, query->arena, binding_of(query), attempt->value);
    sql_run(database,
            "DELETE FROM upstream_attempt_record WHERE user_id = ?1 AND hash NOT IN (SELECT hash"
            " FROM upstream_attempt_record WHERE user_id = ?1"
            " ORDER BY started_at_ms DESC LIMIT ?2)",
            SQL_VALUES(sql_text(connection->user_id), sql_integer(ATTEMPTS_PER_USER - 1)));
    sql_run(database, "DELETE FROM upstream_attempt_record WHERE started_at_ms <= ?1",
            SQL_VALUES(sql_integer(sql_now_ms(database) - ATTEMPT_MS)));
    sql_run(database,
            "INSERT INTO upstream_attempt_record"
            " (hash, user_id, service, destination, sealed, started_at_ms)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            SQL_VALUES(sql_digest(&attempt->hash), sql_text(connection->user_id),
                       sql_text(connection->service), sql_text(connection->destination), sealed,
                       sql_integer(sql_now_ms(database))));
    return STORE_OK;
}

enum store_result store_begin_upstream_attempt(const struct vault *vault,
                                               struct upstream_attempt *attempt)
{
    struct arena arena = {0};
    struct attempt_query query = {vault, &arena, attempt};
    enum store_result result = store_write(vault->store, begin_attempt, &query);
    arena_free(&arena);
    return result;
}

static enum store_result find_attempt(struct database *database, void *context)
{
    const struct attempt_query *query = context;
    struct upstream_attempt *attempt = query->attempt;
    struct arena *arena = query->arena;
    struct row *row = sql_first(
        database,
        "SELECT user_id, service, destination, sealed, stage, problem"
        " FROM upstream_attempt_record WHERE hash = ?1 AND started_at_ms > ?2",
        SQL_VALUES(sql_digest(&attempt->hash), sql_integer(sql_now_ms(database) - ATTEMPT_MS)));
    if (!row)
        return STORE_NOT_FOUND;
    attempt->connection.user_id = row_text(row, 0, arena);
    attempt->connection.service = row_text(row, 1, arena);
    attempt->connection.destination = row_text(row, 2, arena);
    attempt->value = vault_unseal(query->vault, arena, binding_of(query), row_slice(row, 3, arena));
    attempt->stage = (enum attempt_stage)row_integer(row, 4);
    attempt->problem = row_text(row, 5, arena);
    return STORE_OK;
}

enum store_result store_find_upstream_attempt(const struct vault *vault, struct arena *arena,
                                              struct upstream_attempt *attempt)
{
    return store_read(vault->store, find_attempt, &(struct attempt_query){vault, arena, attempt});
}

static enum store_result advance_attempt(struct database *database, void *context)
{
    const struct upstream_attempt *attempt = context;
    int64_t changed =
        sql_changes(database,
                    "UPDATE upstream_attempt_record SET stage = ?2, problem = ?3"
                    " WHERE hash = ?1 AND stage = ?2 - 1",
                    SQL_VALUES(sql_digest(&attempt->hash), sql_integer(attempt->stage),
                               sql_text(attempt->problem)));
    return changed ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_advance_upstream_attempt(struct store *store,
                                                 struct upstream_attempt *attempt)
{
    return store_write(store, advance_attempt, attempt);
}

struct login_query {
    struct arena *arena;
    struct connection connection;
    const char *text;
    struct upstream_history *history;
};

#define OF_LOGIN " WHERE user_id = ?1 AND service = ?2 AND destination = ?3"
#define LOGIN_KEY(query)                                                                           \
    sql_text((query)->connection.user_id), sql_text((query)->connection.service),                  \
        sql_text((query)->connection.destination)

static enum store_result find_history(struct database *database, void *context)
{
    const struct login_query *query = context;
    struct row *row = sql_first(
        database, "SELECT wanted_scope FROM connection_record" OF_LOGIN " AND kind = 'oauth'",
        SQL_VALUES(LOGIN_KEY(query)));
    query->history->wanted_scope = row ? row_text(row, 0, query->arena) : NULL;
    row = sql_first(database,
                    "SELECT stage FROM upstream_attempt_record" OF_LOGIN
                    " ORDER BY started_at_ms DESC LIMIT 1",
                    SQL_VALUES(LOGIN_KEY(query)));
    query->history->has_open_attempt = row && row_integer(row, 0) == ATTEMPT_OPEN;
    return STORE_OK;
}

enum store_result store_find_upstream_history(struct store *store, struct arena *arena,
                                              const struct connection *connection,
                                              struct upstream_history *history)
{
    struct login_query query = {.arena = arena, .connection = *connection, .history = history};
    return store_read_tracked(store, find_history, &query);
}

static enum store_result want_scope(struct database *database, void *context)
{
    const struct login_query *query = context;
    struct arena arena = {0};
    struct upstream_history history = {0};
    find_history(database, &(struct login_query){&arena, query->connection, NULL, &history});
    struct strings held = strings_split(&arena, history.wanted_scope);
    const char *all =
        held.count ? arena_format(&arena, "%s %s", history.wanted_scope, query->text) : query->text;
    if (!strings_contain_all(held, strings_split(&arena, query->text)))
        sql_run(database,
                "UPDATE connection_record SET wanted_scope = ?4" OF_LOGIN " AND kind = 'oauth'",
                SQL_VALUES(LOGIN_KEY(query),
                           sql_text(slice_of(all).length < WANTED_BYTES_MAX ? all : query->text)));
    arena_free(&arena);
    return STORE_OK;
}

void store_want_upstream_scope(struct store *store, const struct connection *connection,
                               const char *scope)
{
    struct arena arena = {0};
    struct login_query *query = arena_new(&arena, sizeof *query);
    query->connection.user_id = arena_string(&arena, connection->user_id);
    query->connection.service = arena_string(&arena, connection->service);
    query->connection.destination = arena_string(&arena, connection->destination);
    query->text = arena_string(&arena, scope);
    store_write_tracked(store, want_scope, query, &arena);
}

static enum store_result note_login(struct database *database, void *context)
{
    const struct login_query *query = context;
    sql_run(database, "UPDATE connection_record SET wanted_scope = NULL" OF_LOGIN,
            SQL_VALUES(LOGIN_KEY(query)));
    sql_run(database, "DELETE FROM revocation_record" OF_LOGIN, SQL_VALUES(LOGIN_KEY(query)));
    sql_run(database,
            "UPDATE upstream_client_record SET confirmed_at = ?3"
            " WHERE service = ?1 AND client_id = ?2",
            SQL_VALUES(sql_text(query->connection.service), sql_text(query->text),
                       sql_integer(sql_now(database))));
    return STORE_OK;
}

enum store_result store_note_upstream_login(struct store *store,
                                            const struct connection *connection,
                                            const char *client_id)
{
    struct login_query query = {.connection = *connection, .text = client_id};
    return store_write(store, note_login, &query);
}
