/*
 * Anyone can register, so a full table cannot refuse: that would let one flood close registration.
 * Instead the oldest client of the network that holds the most is evicted. A flood thus evicts its
 * own clients. To evict a client in mid-login, it must come from as many networks as the table has
 * places.
 */
#include "store/oauth/eviction.h"

/* One write evicts more than it adds, so a lowered limit is reached eventually. */
#define EVICTIONS_MAX 64

/* A client that holds a live code is about to be used, so it is neither counted nor evicted. */
#define CLIENTS_WITH_CODES                                                                         \
    "(SELECT client_id FROM code_record WHERE grant_id IS NULL AND expires_at > ?1)"

static int64_t unused_weight(struct database *database)
{
    return sql_scalar(database,
                      "SELECT unused_weight - (SELECT CAST(coalesce(sum(weight), 0) AS BIGINT)"
                      " FROM client_record WHERE client_id IN " CLIENTS_WITH_CODES
                      ") FROM server_record",
                      SQL_VALUES(sql_integer(sql_now(database))));
}

/* Returns the weight of the evicted client, or 0 if none could be evicted. */
static int64_t evict_one(struct database *database, const char *spared)
{
    return sql_scalar(database,
                      "DELETE FROM client_record WHERE rowid = ("
                      " SELECT c.rowid FROM network_record n INDEXED BY network_by_weight"
                      " CROSS JOIN client_record c WHERE c.network = n.network AND c.weight > 0"
                      " AND c.client_id != ?2 AND c.client_id NOT IN " CLIENTS_WITH_CODES
                      " ORDER BY n.weight DESC, n.rowid, c.rowid LIMIT 1) RETURNING weight",
                      SQL_VALUES(sql_integer(sql_now(database)), sql_text(spared)));
}

void sql_evict_unused_clients(struct database *database, const char *client_id, int64_t limit)
{
    int64_t excess = unused_weight(database) - limit;
    for (int i = 0; i < EVICTIONS_MAX && excess > 0; i++) {
        int64_t freed = evict_one(database, client_id);
        if (freed == 0)
            return;
        excess -= freed;
    }
}

/*
 * Makes a user's oldest clients without a grant evictable again. Otherwise a user could register,
 * approve and revoke without end, and leave a client behind each time.
 */
static void mark_old_clients_unused(struct database *database, const char *user_id, int64_t limit)
{
    sql_run(database,
            "UPDATE client_record SET used = 0, first_user_id = NULL WHERE rowid IN ("
            " SELECT rowid FROM client_record c WHERE first_user_id = ?1"
            " AND NOT EXISTS (SELECT 1 FROM grant_record WHERE client_id = c.client_id)"
            " ORDER BY rowid DESC LIMIT ?3 OFFSET ?2)",
            SQL_VALUES(sql_text(user_id), sql_integer(limit), sql_integer(EVICTIONS_MAX)));
}

/*
 * At the limit the least recently used grant is revoked. Clients seldom revoke, so refusing the new
 * grant would let long-abandoned ones lock the user out.
 */
static bool end_least_used_grant(struct database *database, const struct grant *newest,
                                 int64_t limit)
{
    struct row *row = sql_first(database,
                                "SELECT g.id, " GRANT_COLUMNS
                                " FROM grant_record g JOIN user_record u ON u.id = g.user_id"
                                " WHERE g.id = (SELECT id FROM grant_record"
                                "  WHERE user_id = ?1 AND client_id IS NOT NULL AND id != ?2"
                                "  ORDER BY coalesce(last_used_at, created_at) DESC, id DESC"
                                "  LIMIT 1 OFFSET ?3)",
                                SQL_VALUES(sql_text(newest->principal.user_id),
                                           sql_integer(newest->id), sql_integer(limit - 1)));
    if (!row)
        return false;
    struct arena arena = {0};
    struct grant grant = row_grant(row, &arena);
    /* Nobody withdrew consent, so the tokens go first, which spares the client's waiting codes. */
    sql_run(database, "DELETE FROM token_record WHERE grant_id = ?1",
            SQL_VALUES(sql_integer(grant.id)));
    sql_end_grant(database, &grant, "it made room for another (limits.grantsPerUser)");
    arena_free(&arena);
    return true;
}

void sql_make_room_for_grant(struct database *database, const struct grant *grant, int64_t limit)
{
    const struct principal *principal = &grant->principal;
    for (int i = 0; i < EVICTIONS_MAX && end_least_used_grant(database, grant, limit); i++)
        continue;
    if (sql_changes(database,
                    "UPDATE client_record SET used = 1, network = '', first_user_id = ?2"
                    " WHERE client_id = ?1 AND used = 0",
                    SQL_VALUES(sql_text(principal->client_id), sql_text(principal->user_id))))
        mark_old_clients_unused(database, principal->user_id, limit);
}
