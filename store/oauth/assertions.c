#include "store/oauth/assertions.h"

#include "store/oauth/eviction.h"
#include "store/settled_time.h"

#define ASSERTIONS_PER_CLIENT 10000
#define UNAPPROVED_PER_NETWORK 1024
#define UNAPPROVED_IN_ALL 65536

struct keys_query {
    struct arena *arena;
    struct client_keys *keys;
};

static enum store_result find_keys(struct database *database, void *context)
{
    const struct keys_query *query = context;
    struct client_keys *keys = query->keys;
    struct row *row = sql_first(database,
                                "SELECT keys, fresh_until, tried_at, misses"
                                " FROM client_keys_record WHERE client_id = ?1 AND uri = ?2",
                                SQL_VALUES(sql_text(keys->client_id), sql_text(keys->uri)));
    if (!row)
        return STORE_NOT_FOUND;
    keys->keys = row_text(row, 0, query->arena);
    keys->fresh_until = row_integer(row, 1);
    keys->tried_at = row_integer(row, 2);
    keys->misses = row_integer(row, 3);
    return STORE_OK;
}

enum store_result store_find_client_keys(struct store *store, struct arena *arena,
                                         struct client_keys *keys)
{
    return store_read(store, find_keys, &(struct keys_query){arena, keys});
}

struct keys_write {
    const struct client_keys *keys;
    int64_t unused_limit;
};

static enum store_result save_keys(struct database *database, void *context)
{
    const struct keys_write *write = context;
    const struct client_keys *keys = write->keys;
    struct row *saved = sql_first(
        database,
        "INSERT INTO client_keys_record AS k (client_id, uri, keys, fresh_until, tried_at, misses)"
        " SELECT client_id, ?2, ?3, ?4, ?5, ?6 FROM client_record WHERE client_id = ?1"
        " ON CONFLICT (client_id) DO UPDATE SET uri = ?2, fresh_until = ?4, tried_at = ?5,"
        " misses = ?6, keys = coalesce(?3, CASE k.uri WHEN ?2 THEN k.keys END) RETURNING keys",
        SQL_VALUES(sql_text(keys->client_id), sql_text(keys->uri), sql_text(keys->keys),
                   sql_integer(keys->fresh_until), sql_integer(keys->tried_at),
                   sql_integer(keys->misses)));
    struct arena arena = {0};
    size_t bytes = saved ? row_slice(saved, 0, &arena).length : 0;
    arena_free(&arena);
    sql_run(database, "UPDATE client_record SET keys_bytes = ?2 WHERE client_id = ?1",
            SQL_VALUES(sql_text(keys->client_id), sql_integer((int64_t)bytes)));
    sql_evict_unused_clients(database, keys->client_id, write->unused_limit);
    return STORE_OK;
}

enum store_result store_save_client_keys(struct store *store, const struct client_keys *keys,
                                         int64_t unused_limit)
{
    return store_write(store, save_keys, &(struct keys_write){keys, unused_limit});
}

struct room_query {
    const char *client_id;
    const char *network;
    bool approved;
};

static enum store_result find_own_room(struct database *database, void *context)
{
    const struct room_query *query = context;
    int64_t held = sql_scalar(
        database, "SELECT count(*) FROM assertion_record WHERE client_id = ?1 AND expires_at > ?2",
        SQL_VALUES(sql_text(query->client_id), sql_integer(sql_now(database))));
    return held < ASSERTIONS_PER_CLIENT ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_find_room_for_subject(struct store *store, const char *subject)
{
    return store_read(store, find_own_room, &(struct room_query){.client_id = subject});
}

/*
 * Anyone can make clients that no user has approved, and an honest one needs room to push its first
 * request or to poll for a device. So these count against the network that they come from.
 */
static enum store_result find_room(struct database *database, void *context)
{
    struct room_query *query = context;
    const struct sql_value now = sql_integer(sql_now(database));
    const struct sql_value client_id = sql_text(query->client_id);
    query->approved = sql_scalar(database,
                                 "SELECT used = 1 OR kind = 'preregistered' OR EXISTS (SELECT 1"
                                 " FROM code_record WHERE grant_id IS NULL AND client_id = ?1)"
                                 " FROM client_record WHERE client_id = ?1",
                                 SQL_VALUES(client_id));
    if (query->approved)
        return find_own_room(database, query);
    int64_t held = sql_scalar(
        database, "SELECT count(*) FROM assertion_record WHERE network = ?1 AND expires_at > ?2",
        SQL_VALUES(sql_text(query->network), now));
    if (held >= UNAPPROVED_PER_NETWORK)
        return STORE_CONFLICT;
    held = sql_scalar(
        database, "SELECT count(*) FROM assertion_record WHERE unapproved = 1 AND expires_at > ?1",
        SQL_VALUES(now));
    return held < UNAPPROVED_IN_ALL ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_find_room_for_assertion(struct store *store, const char *client_id,
                                                const char *network, bool *approved)
{
    struct room_query query = {.client_id = client_id, .network = network};
    enum store_result result = store_read(store, find_room, &query);
    *approved = query.approved;
    return result;
}

struct spending {
    const char *client_id;
    struct digest jti_hash;
    int64_t expires_at;
    const char *network;
};

static enum store_result spend_assertion(struct database *database, void *context)
{
    const struct spending *spending = context;
    int64_t now = sql_now(database);
    /* The assertion expired while it was queued, so the record of an earlier use may be gone. */
    if (spending->expires_at <= now)
        return STORE_CONFLICT;
    sql_run(database,
            "DELETE FROM assertion_record WHERE rowid IN ("
            " SELECT rowid FROM assertion_record WHERE expires_at <= ?1 LIMIT 16)",
            SQL_VALUES(sql_integer(sql_settled_now(database))));
    int64_t recorded = sql_changes(
        database,
        "INSERT INTO assertion_record AS a (client_id, jti_hash, expires_at, network, unapproved)"
        " VALUES (?1, ?2, ?3, ?5, ?6) ON CONFLICT (client_id, jti_hash) DO UPDATE"
        " SET expires_at = ?3, network = ?5, unapproved = ?6 WHERE a.expires_at <= ?4",
        SQL_VALUES(sql_text(spending->client_id), sql_digest(&spending->jti_hash),
                   sql_integer(spending->expires_at), sql_integer(now), sql_text(spending->network),
                   sql_integer(spending->network != NULL)));
    return recorded ? STORE_OK : STORE_CONFLICT;
}

enum store_result store_spend_assertion(struct store *store, const char *client_id, const char *jti,
                                        int64_t expires_at, const char *network)
{
    return store_write(
        store, spend_assertion,
        &(struct spending){client_id, digest_of(slice_of(jti)), expires_at, network});
}
