#include "store/oauth/single_use.h"

#include "store/settled_time.h"

/* Each use deletes more records than it adds. */
#define FORGOTTEN_PER_USE 4

static enum store_result check_unspent(struct database *database, void *id)
{
    struct row *row = sql_first(database, "SELECT 1 FROM spent_record WHERE hash = ?1",
                                SQL_VALUES(sql_digest(id)));
    return row ? STORE_CONFLICT : STORE_OK;
}

enum store_result store_check_unspent(struct store *store, const struct digest *id)
{
    return store_read(store, check_unspent, (void *)id);
}

int64_t sql_forget_expired_uses(struct database *database, int64_t count)
{
    return sql_changes(database,
                       "DELETE FROM spent_record WHERE hash IN (SELECT hash FROM spent_record"
                       " WHERE expires_at <= ?1 ORDER BY expires_at LIMIT ?2)",
                       SQL_VALUES(sql_integer(sql_settled_now(database)), sql_integer(count)));
}

/* A new use takes the place of the one that is `limit` before it, which spares counting them. */
static bool make_room(struct database *database, const struct single_use *use, int64_t position)
{
    const struct sql_value *earlier =
        SQL_VALUES(sql_text(use->holder), sql_integer(position - use->limit));
    struct row *row = sql_first(
        database, "SELECT expires_at FROM spent_record WHERE holder = ?1 AND position = ?2",
        earlier);
    if (row && row_integer(row, 0) > sql_now(database))
        return false;
    if (row)
        sql_run(database, "DELETE FROM spent_record WHERE holder = ?1 AND position = ?2", earlier);
    return true;
}

enum spend_outcome sql_spend(struct database *database, const struct single_use *use)
{
    if (check_unspent(database, (void *)&use->id) != STORE_OK ||
        use->expires_at <= sql_now(database))
        return SPEND_REPEATED;
    int64_t position =
        1 + sql_scalar(database, "SELECT max(position) FROM spent_record WHERE holder = ?1",
                       SQL_VALUES(sql_text(use->holder)));
    if (!make_room(database, use, position))
        return SPEND_NO_ROOM;
    sql_run(database,
            "INSERT INTO spent_record (hash, holder, position, expires_at) VALUES (?1, ?2, ?3, ?4)",
            SQL_VALUES(sql_digest(&use->id), sql_text(use->holder), sql_integer(position),
                       sql_integer(use->expires_at)));
    sql_forget_expired_uses(database, FORGOTTEN_PER_USE);
    return SPEND_DONE;
}

struct spending {
    struct single_use use;
    enum spend_outcome outcome;
    struct write *write;
};

static enum store_result spend(struct database *database, void *context)
{
    struct spending *spending = context;
    spending->outcome = sql_spend(database, &spending->use);
    return STORE_OK;
}

static struct spending *spending_new(struct arena *arena, const struct single_use *use)
{
    struct spending *spending = arena_new(arena, sizeof *spending);
    spending->use = *use;
    spending->use.holder = arena_string(arena, use->holder);
    return spending;
}

enum spend_outcome store_spend(struct store *store, const struct single_use *use)
{
    struct spending spending = {.use = *use};
    return store_write(store, spend, &spending) == STORE_OK ? spending.outcome : SPEND_UNAVAILABLE;
}

struct spending *store_begin_spend(struct store *store, struct arena *arena,
                                   const struct single_use *use, struct waker waker)
{
    struct spending *spending = spending_new(arena, use);
    spending->write = store_write_begin(store, spend, spending, arena, waker);
    return spending;
}

enum spend_outcome store_spend_outcome(const struct spending *spending)
{
    return store_write_result(spending->write) == STORE_OK ? spending->outcome : SPEND_UNAVAILABLE;
}

void store_spend_later(struct store *store, const struct single_use *use)
{
    struct arena arena = {0};
    struct spending *spending = spending_new(&arena, use);
    store_write_later(store, spend, spending, &arena);
}
