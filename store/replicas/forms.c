#include "store/replicas/forms.h"

#include "store/sql/sql.h"

#define CLAIM_SECONDS 60

struct claim {
    const struct digest *hash;
    int64_t lane;
};

static enum store_result claim_form(struct database *database, void *context)
{
    struct claim *claim = context;
    int64_t now = sql_now(database);
    sql_run(database, "DELETE FROM form_claim_record WHERE expires_at < ?1",
            SQL_VALUES(sql_integer(now)));
    struct row *holder = sql_first(database, "SELECT lane FROM form_claim_record WHERE hash = ?1",
                                   SQL_VALUES(sql_digest(claim->hash)));
    if (holder) {
        claim->lane = row_integer(holder, 0);
        return STORE_CONFLICT;
    }
    sql_run(database, "INSERT INTO form_claim_record (hash, lane, expires_at) VALUES (?1, ?2, ?3)",
            SQL_VALUES(sql_digest(claim->hash), sql_integer(claim->lane),
                       sql_integer(now + CLAIM_SECONDS)));
    return STORE_OK;
}

enum store_result store_claim_form(struct store *store, const struct digest *hash, int64_t *lane)
{
    struct claim claim = {hash, *lane};
    enum store_result result = store_write(store, claim_form, &claim);
    *lane = claim.lane;
    return result;
}

static enum store_result release_form(struct database *database, void *hash)
{
    sql_run(database, "DELETE FROM form_claim_record WHERE hash = ?1",
            SQL_VALUES(sql_digest(hash)));
    return STORE_OK;
}

void store_release_form(struct store *store, const struct digest *hash)
{
    struct arena arena = {0};
    struct digest *copy = arena_new(&arena, sizeof *copy);
    *copy = *hash;
    store_write_later(store, release_form, copy, &arena);
}

static enum store_result keep_reply(struct database *database, void *context)
{
    const struct form_reply *reply = context;
    int64_t now = sql_now(database);
    struct sql_value encrypted = {.type = SQL_TYPE_BLOB, .bytes = reply->encrypted};
    sql_run(database, "DELETE FROM form_reply_record WHERE user_id = ?1 OR expires_at < ?2",
            SQL_VALUES(sql_text(reply->user_id), sql_integer(now)));
    sql_run(database,
            "INSERT INTO form_reply_record (user_id, hash, encrypted, expires_at)"
            " VALUES (?1, ?2, ?3, ?4)",
            SQL_VALUES(sql_text(reply->user_id), sql_digest(&reply->hash), encrypted,
                       sql_integer(now + reply->seconds)));
    return STORE_OK;
}

enum store_result store_keep_form_reply(struct store *store, struct form_reply reply)
{
    return store_write(store, keep_reply, &reply);
}

struct reply_query {
    struct arena *arena;
    const struct digest *hash;
    struct slice encrypted;
};

static enum store_result find_reply(struct database *database, void *context)
{
    struct reply_query *query = context;
    struct row *row = sql_first(
        database, "SELECT encrypted FROM form_reply_record WHERE hash = ?1 AND expires_at >= ?2",
        SQL_VALUES(sql_digest(query->hash), sql_integer(sql_now(database))));
    if (row)
        query->encrypted = row_slice(row, 0, query->arena);
    return STORE_OK;
}

struct slice store_find_form_reply(struct store *store, struct arena *arena,
                                   const struct digest *hash)
{
    struct reply_query query = {arena, hash, SLICE_ABSENT};
    store_read(store, find_reply, &query);
    return query.encrypted;
}
