#include "store/oauth/issuer_keys.h"

#include "store/sql/sql.h"

/* Only an administrator names issuers, so this is all that the table needs to stay small. */
#define UNUSED_SECONDS (INT64_C(7) * 24 * 3600)

struct keys_query {
    struct arena *arena;
    struct issuer_keys *keys;
};

static enum store_result find_keys(struct database *database, void *context)
{
    const struct keys_query *query = context;
    struct row *row = sql_first(database,
                                "SELECT issuer, keys, fresh_until, tried_at, problem, misses"
                                " FROM issuer_keys_record WHERE url = ?1",
                                SQL_VALUES(sql_text(query->keys->url)));
    if (!row)
        return STORE_NOT_FOUND;
    *query->keys = (struct issuer_keys){
        .url = query->keys->url,
        .issuer = row_text(row, 0, query->arena),
        .keys = row_text(row, 1, query->arena),
        .fresh_until = row_integer(row, 2),
        .tried_at = row_integer(row, 3),
        .problem = row_text(row, 4, query->arena),
        .misses = row_integer(row, 5),
    };
    return STORE_OK;
}

enum store_result store_find_issuer_keys(struct store *store, struct arena *arena,
                                         struct issuer_keys *keys)
{
    return store_read(store, find_keys, &(struct keys_query){arena, keys});
}

static enum store_result save_keys(struct database *database, void *context)
{
    const struct issuer_keys *keys = context;
    sql_run(database, "DELETE FROM issuer_keys_record WHERE url = ?1 OR tried_at < ?2",
            SQL_VALUES(sql_text(keys->url), sql_integer(sql_now(database) - UNUSED_SECONDS)));
    sql_run(database,
            "INSERT INTO issuer_keys_record (url, issuer, keys, fresh_until, tried_at, problem,"
            " misses) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            SQL_VALUES(sql_text(keys->url), sql_text(keys->issuer), sql_text(keys->keys),
                       sql_integer(keys->fresh_until), sql_integer(keys->tried_at),
                       sql_text(keys->problem), sql_integer(keys->misses)));
    return STORE_OK;
}

enum store_result store_save_issuer_keys(struct store *store, struct issuer_keys *keys)
{
    return store_write(store, save_keys, keys);
}
