#include "store/oauth/signing_keys.h"

#include "store/audit/audit.h"
#include "store/sql/sql.h"

struct key_expiry {
    const char *key_id;
    int64_t until;
};

bool sql_claim_key(struct database *database, const char *key_id, int64_t until)
{
    struct row *row = sql_first(
        database, "SELECT dropped, needed_until FROM signing_key_record WHERE key_id = ?1",
        SQL_VALUES(sql_text(key_id)));
    if (row && row_integer(row, 0))
        return false;
    if (!row || row_integer(row, 1) < until)
        sql_run(database,
                "INSERT INTO signing_key_record (key_id, needed_until) VALUES (?1, ?2)"
                " ON CONFLICT (key_id) DO UPDATE SET needed_until = ?2",
                SQL_VALUES(sql_text(key_id), sql_integer(until)));
    return true;
}

static enum store_result read_needed_until(struct database *database, void *context)
{
    struct key_expiry *expiry = context;
    expiry->until =
        sql_scalar(database, "SELECT needed_until FROM signing_key_record WHERE key_id = ?1",
                   SQL_VALUES(sql_text(expiry->key_id)));
    return STORE_OK;
}

enum store_result store_key_needed_until(struct store *store, const char *key_id, int64_t *until)
{
    struct key_expiry expiry = {.key_id = key_id};
    enum store_result result = store_read(store, read_needed_until, &expiry);
    *until = expiry.until;
    return result;
}

struct key_search {
    struct arena *arena;
    struct strings *ids;
};

static enum store_result find_keys_in_use(struct database *database, void *context)
{
    const struct key_search *search = context;
    struct row *row = sql_first(database,
                                "SELECT group_concat(key_id, ' ') FROM signing_key_record k"
                                " WHERE needed_until > ?1 AND EXISTS (SELECT 1 FROM token_record"
                                "  WHERE key_id = k.key_id AND expires_at > ?1)",
                                SQL_VALUES(sql_integer(sql_now(database))));
    *search->ids = strings_split(search->arena, row ? row_text(row, 0, search->arena) : NULL);
    return STORE_OK;
}

enum store_result store_keys_in_use(struct store *store, struct arena *arena, struct strings *ids)
{
    return store_read(store, find_keys_in_use, &(struct key_search){arena, ids});
}

static enum store_result retire_key(struct database *database, void *context)
{
    const struct key_expiry *expiry = context;
    sql_claim_key(database, expiry->key_id, expiry->until);
    sql_audit(database, &(struct audit_event){.event = "key.retired", .detail = expiry->key_id});
    return STORE_OK;
}

enum store_result store_retire_key(struct store *store, const char *key_id, int64_t until)
{
    return store_write(store, retire_key, &(struct key_expiry){key_id, until});
}

static enum store_result drop_key(struct database *database, void *context)
{
    const struct key_expiry *expiry = context;
    sql_run(database,
            "INSERT INTO signing_key_record (key_id, needed_until, dropped) VALUES (?1, 0, 1)"
            " ON CONFLICT (key_id) DO UPDATE SET needed_until = 0, dropped = 1",
            SQL_VALUES(sql_text(expiry->key_id)));
    sql_run(database, "DELETE FROM token_record WHERE key_id = ?1",
            SQL_VALUES(sql_text(expiry->key_id)));
    /* Any client may have work that outlasts a token of this key, whose row is already gone. */
    sql_run(database,
            "UPDATE grant_record SET withdrawals = withdrawals + 1 WHERE client_id IS NOT NULL",
            NULL);
    /* The sweep finds a grant through its expired tokens, so it would never find these. */
    sql_run(database,
            "DELETE FROM grant_record"
            " WHERE NOT EXISTS (SELECT 1 FROM token_record WHERE grant_id = grant_record.id)",
            NULL);
    sql_audit(database, &(struct audit_event){.event = "key.dropped", .detail = expiry->key_id});
    return STORE_OK;
}

enum store_result store_drop_key(struct store *store, const char *key_id)
{
    return store_write(store, drop_key, &(struct key_expiry){.key_id = key_id});
}
