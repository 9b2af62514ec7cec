#include "store/vault/revocations.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

#define REVOCATION_CLAIM_SECONDS 60

struct revocation_query {
    const struct vault *vault;
    struct arena *arena;
    struct revocation *revocation; /* NULL to ask only whether there is one */
};

static enum store_result next_revocation(struct database *database, void *context)
{
    const struct revocation_query *query = context;
    struct arena *arena = query->arena;
    struct revocation *revocation = query->revocation;
    struct row *row = sql_first(database,
                                "SELECT serial, user_id, service, destination, sealed, attempts"
                                " FROM revocation_record WHERE retry_at <= ?1"
                                " ORDER BY attempts, serial LIMIT 1",
                                SQL_VALUES(sql_integer(sql_now(database))));
    if (!row || !revocation)
        return row ? STORE_OK : STORE_NOT_FOUND;
    revocation->serial = row_integer(row, 0);
    revocation->connection.user_id = row_text(row, 1, arena);
    revocation->connection.service = row_text(row, 2, arena);
    revocation->connection.destination = row_text(row, 3, arena);
    revocation->value = connection_unseal(query->vault, arena, &revocation->connection, NULL,
                                          row_slice(row, 4, arena));
    revocation->attempts = row_integer(row, 5);
    return STORE_OK;
}

enum store_result store_revocation_is_due(struct store *store)
{
    return store_read(store, next_revocation, &(struct revocation_query){0});
}

/* Until its outcome is stored, or the replica has had time to die, it is not due for another. */
static enum store_result claim_revocation(struct database *database, void *context)
{
    const struct revocation_query *query = context;
    enum store_result result = next_revocation(database, context);
    if (result == STORE_OK)
        sql_run(database, "UPDATE revocation_record SET retry_at = ?2 WHERE serial = ?1",
                SQL_VALUES(sql_integer(query->revocation->serial),
                           sql_integer(sql_now(database) + REVOCATION_CLAIM_SECONDS)));
    return result;
}

enum store_result store_next_revocation(const struct vault *vault, struct arena *arena,
                                        struct revocation *revocation)
{
    struct revocation_query query = {vault, arena, revocation};
    return store_is_remote(vault->store) ? store_write(vault->store, claim_revocation, &query)
                                         : store_read(vault->store, next_revocation, &query);
}

struct revocation_change {
    const struct revocation *revocation;
    int64_t seconds;
    const char *event;
    const char *detail;
};

static enum store_result postpone_revocation(struct database *database, void *context)
{
    const struct revocation_change *change = context;
    const struct connection *connection = &change->revocation->connection;
    sql_run(database,
            "UPDATE revocation_record SET attempts = attempts + 1, retry_at = ?3 + ?4"
            " WHERE serial = ?1 OR (service = ?2 AND attempts = ?5)",
            SQL_VALUES(sql_integer(change->revocation->serial), sql_text(connection->service),
                       sql_integer(sql_now(database)), sql_integer(change->seconds),
                       sql_integer(change->revocation->attempts)));
    return STORE_OK;
}

enum store_result store_postpone_revocation(struct store *store,
                                            const struct revocation *revocation, int64_t seconds)
{
    struct revocation_change change = {.revocation = revocation, .seconds = seconds};
    return store_write(store, postpone_revocation, &change);
}

static enum store_result finish_revocation(struct database *database, void *context)
{
    const struct revocation_change *change = context;
    const struct connection *connection = &change->revocation->connection;
    struct arena arena = {0};
    struct row *user = sql_first(database, "SELECT name FROM user_record WHERE id = ?1",
                                 SQL_VALUES(sql_text(connection->user_id)));
    struct audit_event event = {.event = change->event, .detail = change->detail};
    event.user = user ? row_text(user, 0, &arena) : NULL;
    event.service = connection->service;
    int64_t removed = sql_changes(database, "DELETE FROM revocation_record WHERE serial = ?1",
                                  SQL_VALUES(sql_integer(change->revocation->serial)));
    if (removed && change->event)
        sql_audit(database, &event);
    arena_free(&arena);
    return STORE_OK;
}

enum store_result store_finish_revocation(struct store *store, const struct revocation *revocation,
                                          const char *event, const char *detail)
{
    struct revocation_change change = {.revocation = revocation, .event = event, .detail = detail};
    return store_write(store, finish_revocation, &change);
}
