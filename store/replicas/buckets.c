#include "store/replicas/buckets.h"

#include "store/sql/sql.h"

/* A time that is this far ahead was read from a wrong clock, and holds nobody up. */
#define WRONG_CLOCK_SECONDS 3600

static enum store_result read_buckets(struct database *database, void *context)
{
    struct buckets *buckets = context;
    for (size_t i = 0; i < buckets->count; i++)
        buckets->empty_at[i] = sql_scalar(
            database, "SELECT empty_at FROM throttle_record WHERE id = ?1 AND empty_at < ?2",
            SQL_VALUES(sql_integer(buckets->ids[i]),
                       sql_integer(sql_now(database) + WRONG_CLOCK_SECONDS)));
    return STORE_OK;
}

enum store_result store_read_buckets(struct store *store, struct buckets *buckets)
{
    return store_read(store, read_buckets, buckets);
}

struct change_request {
    struct buckets *buckets;
    bool (*change)(struct buckets *buckets);
};

static enum store_result change_buckets(struct database *database, void *context)
{
    const struct change_request *request = context;
    struct buckets *buckets = request->buckets;
    read_buckets(database, buckets);
    if (!request->change(buckets))
        return STORE_OK;
    for (size_t i = 0; i < buckets->count; i++)
        sql_run(database,
                "INSERT INTO throttle_record (id, empty_at) VALUES (?1, ?2)"
                " ON CONFLICT (id) DO UPDATE SET empty_at = excluded.empty_at",
                SQL_VALUES(sql_integer(buckets->ids[i]), sql_integer(buckets->empty_at[i])));
    return STORE_OK;
}

enum store_result store_change_buckets(struct store *store, struct buckets *buckets,
                                       bool (*change)(struct buckets *buckets))
{
    return store_write(store, change_buckets, &(struct change_request){buckets, change});
}
