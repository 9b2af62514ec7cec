#include "store/oauth/devices.h"

#include "store/oauth/grant_row.h"

/*
 * RFC 8628 §5.1. One account can try about 20 of the 20^8 user codes during a request's life.
 */
#define FREE_MISSES 10
#define SECONDS_PER_MISS 60

/* One write evicts more than it adds, so a lowered limit is reached eventually. */
#define EVICTIONS_MAX 8

#define SELECT_REQUEST                                                                             \
    "SELECT id, client_id, service, binding, scope, address, expires_at, polled_at_ms,"            \
    " answered_by, allowed FROM device_record"

static struct device_request read_request(struct row *row, struct arena *arena)
{
    return (struct device_request){
        .id = row_text(row, 0, arena),
        .client_id = row_text(row, 1, arena),
        .service = row_text(row, 2, arena),
        .binding = row_text(row, 3, arena),
        .scope = row_text(row, 4, arena),
        .address = row_text(row, 5, arena),
        .expires_at = row_integer(row, 6),
        .polled_at_ms = row_integer(row, 7),
        .answered_by = row_text(row, 8, arena),
        .allowed = row_integer(row, 9),
    };
}

/*
 * Anyone may ask in a public client's name, so a full table cannot refuse. An expired request goes
 * first. Otherwise the network that holds the most loses one, of the client for which it holds the
 * most: the newest that nobody has answered, so that a flood spares what was under way before it.
 */
static void evict_one(struct database *database, const char *spared)
{
    if (sql_changes(database,
                    "DELETE FROM device_record WHERE position ="
                    " (SELECT position FROM device_record WHERE expires_at <= ?1 LIMIT 1)",
                    SQL_VALUES(sql_integer(sql_now(database)))))
        return;
    sql_run(database,
            "DELETE FROM device_record WHERE position = (SELECT position FROM device_record"
            " WHERE id != ?1 AND (network, client_id) = ("
            "  SELECT network, client_id FROM device_record WHERE position < (SELECT position"
            "   FROM device_record WHERE id = ?1) AND network = (SELECT network FROM device_record"
            "   GROUP BY network ORDER BY count(*) DESC, min(position) LIMIT 1)"
            "  GROUP BY network, client_id ORDER BY count(*) DESC LIMIT 1)"
            " ORDER BY answered_by IS NOT NULL, position DESC LIMIT 1)",
            SQL_VALUES(sql_text(spared)));
}

static enum store_result add_request(struct database *database, void *context)
{
    const struct new_device_request *added = context;
    const struct device_request *request = &added->request;
    if (!sql_changes(
            database,
            "INSERT INTO device_record (id, hash, user_code_mac, client_id, service, binding,"
            " scope, address, network, expires_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO NOTHING",
            SQL_VALUES(sql_text(request->id), sql_digest(&added->hash),
                       sql_digest(&added->user_code_mac), sql_text(request->client_id),
                       sql_text(request->service), sql_text(request->binding),
                       sql_text(request->scope), sql_text(request->address),
                       sql_text(added->network), sql_integer(request->expires_at))))
        return STORE_CONFLICT;
    int64_t excess =
        sql_scalar(database, "SELECT count(*) FROM device_record", NULL) - added->limit;
    for (int64_t i = 0; i < excess && i < EVICTIONS_MAX; i++)
        evict_one(database, request->id);
    return STORE_OK;
}

enum store_result store_add_device_request(struct store *store, struct new_device_request *added)
{
    return store_write(store, add_request, added);
}

struct request_query {
    struct arena *arena;
    const char *id;
    const struct digest *hash;
    struct device_request *request;
};

static enum store_result find_request(struct database *database, void *context)
{
    const struct request_query *query = context;
    struct row *row = sql_first(database, SELECT_REQUEST " WHERE id = ?1 OR hash = ?2",
                                SQL_VALUES(sql_text(query->id), sql_digest(query->hash)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->request = read_request(row, query->arena);
    return STORE_OK;
}

enum store_result store_find_device_request(struct store *store, struct arena *arena,
                                            const char *id, const struct digest *hash,
                                            struct device_request *request)
{
    return store_read(store, find_request, &(struct request_query){arena, id, hash, request});
}

static enum store_result note_poll(struct database *database, void *context)
{
    const struct request_query *query = context;
    sql_run(database, "UPDATE device_record SET polled_at_ms = ?2 WHERE id = ?1",
            SQL_VALUES(sql_text(query->id), sql_integer(sql_now_ms(database))));
    return STORE_OK;
}

enum store_result store_note_device_poll(struct store *store, const char *id)
{
    return store_write(store, note_poll, &(struct request_query){.id = id});
}

struct entry_write {
    struct arena *arena;
    struct user_code_entry *entry;
};

/* One write checks, looks and counts, so that parallel guesses gain nothing. */
static enum store_result enter_user_code(struct database *database, void *context)
{
    const struct entry_write *write = context;
    struct user_code_entry *entry = write->entry;
    int64_t now = sql_now(database);
    int64_t until =
        sql_scalar(database, "SELECT user_code_misses_until FROM user_record WHERE id = ?1",
                   SQL_VALUES(sql_text(entry->user_id)));
    /* A bucket that is more than full was filled by a clock that was ahead. */
    if (until < now || until > now + (int64_t)(FREE_MISSES + 1) * SECONDS_PER_MISS)
        until = now;
    entry->wait_seconds = until - now - (int64_t)(FREE_MISSES - 1) * SECONDS_PER_MISS;
    if (entry->wait_seconds > 0)
        return STORE_CONFLICT;

    struct row *row =
        sql_first(database, SELECT_REQUEST " WHERE user_code_mac = ?1 AND expires_at > ?2",
                  SQL_VALUES(sql_digest(&entry->mac), sql_integer(now)));
    if (row) {
        entry->request = read_request(row, write->arena);
        return STORE_OK;
    }
    sql_run(database, "UPDATE user_record SET user_code_misses_until = ?2 WHERE id = ?1",
            SQL_VALUES(sql_text(entry->user_id), sql_integer(until + SECONDS_PER_MISS)));
    return STORE_NOT_FOUND;
}

enum store_result store_enter_user_code(struct store *store, struct arena *arena,
                                        struct user_code_entry *entry)
{
    return store_write(store, enter_user_code, &(struct entry_write){arena, entry});
}

struct answer {
    struct arena *arena;
    const char *id;
    const char *user_id;
    const struct approval *approval; /* NULL for Deny */
};

static enum store_result answer_request(struct database *database, void *context)
{
    const struct answer *answer = context;
    struct row *row = sql_first(database,
                                "SELECT hash, expires_at FROM device_record"
                                " WHERE id = ?1 AND answered_by IS NULL AND expires_at > ?2",
                                SQL_VALUES(sql_text(answer->id), sql_integer(sql_now(database))));
    if (!row)
        return STORE_CONFLICT;
    if (answer->approval) {
        struct digest hash = row_digest(row, 0);
        enum store_result result =
            sql_create_code(database, answer->arena, answer->approval, &hash);
        if (result != STORE_OK)
            return result;
        /* A device may have two polls under way, so a second one shows no theft. */
        sql_run(database, "UPDATE code_record SET expires_at = ?2, resent = 1 WHERE hash = ?1",
                SQL_VALUES(sql_digest(&hash), sql_integer(row_integer(row, 1))));
    }
    sql_run(database, "UPDATE device_record SET answered_by = ?2, allowed = ?3 WHERE id = ?1",
            SQL_VALUES(sql_text(answer->id), sql_text(answer->user_id),
                       sql_integer(answer->approval != NULL)));
    return STORE_OK;
}

enum store_result store_allow_device(struct store *store, struct arena *arena, const char *id,
                                     const struct approval *approval)
{
    /* No verifier matches an empty challenge, so the authorization code grant cannot redeem it. */
    struct approval for_device = *approval;
    for_device.redirect_uri = for_device.challenge = "";
    return store_write(store, answer_request,
                       &(struct answer){arena, id, approval->user_id, &for_device});
}

enum store_result store_deny_device(struct store *store, const char *id, const char *user_id)
{
    return store_write(store, answer_request, &(struct answer){.id = id, .user_id = user_id});
}
