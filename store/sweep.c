#include "store/sweep.h"

#include "store/oauth/single_use.h"
#include "store/settled_time.h"
#include "store/sql/sql.h"

#define TOKEN_BATCH 200
#define USE_BATCH 1000
#define AUDIT_BATCH 1000
#define AUDIT_BATCHES 50
#define ANONYMOUS_SHARE 10

/* An expired token stays a little, so that its bearer hears "expired" rather than "unknown". */
#define KEPT_SECONDS 600

/*
 * A grant goes with its last token, so that token stays while an open call is using the grant.
 * Naming every kind lets the index find a later token without a scan.
 */
static enum store_result sweep_tokens(struct database *database, void *context)
{
    (void)context;
    sql_settle_time(database);
    sql_run(database, "DELETE FROM device_record WHERE expires_at < ?1",
            SQL_VALUES(sql_integer(sql_settled_now(database) - KEPT_SECONDS)));
    int64_t grants[TOKEN_BATCH];
    size_t count = 0;
    for (struct row *row =
             sql_first(database,
                       "DELETE FROM token_record WHERE id IN"
                       " (SELECT id FROM token_record t WHERE expires_at < ?1"
                       "  AND (EXISTS (SELECT 1 FROM token_record WHERE grant_id = t.grant_id"
                       "    AND kind IN ('access', 'refresh', 'personal') AND id > t.id)"
                       "   OR NOT EXISTS (SELECT 1 FROM grant_record WHERE id = t.grant_id"
                       "    AND last_used_at >= ?1))"
                       "  LIMIT ?2) RETURNING grant_id",
                       SQL_VALUES(sql_integer(sql_settled_now(database) - KEPT_SECONDS),
                                  sql_integer(TOKEN_BATCH)));
         row; row = sql_next(row))
        grants[count++] = row_integer(row, 0);
    for (size_t i = 0; i < count; i++)
        sql_run(database,
                "DELETE FROM grant_record WHERE id = ?1"
                " AND NOT EXISTS (SELECT 1 FROM token_record WHERE grant_id = ?1)",
                SQL_VALUES(sql_integer(grants[i])));
    int64_t uses = sql_forget_expired_uses(database, USE_BATCH);
    return count == TOKEN_BATCH || uses == USE_BATCH ? STORE_OK : STORE_NOT_FOUND;
}

/* The condition of the index audit_anonymous. */
#define IS_ANONYMOUS                                                                               \
    "\"user\" IS NULL AND (glob('*.refused', event) OR glob('*.failed', event)"                    \
    " OR event IN ('client.registered', 'client.updated')"                                         \
    " OR event = 'client.removed' AND detail IS NULL)"

struct audit_counts {
    int64_t all;
    int64_t anonymous;
    int64_t batches; /* that any replica had removed by then */
};

/* Counting reads a whole index, so it is kept off the writer. Meanwhile the counts only grow,
 * unless another replica removes a batch. */
static enum store_result count_audit(struct database *database, void *context)
{
    struct row *row = sql_first(database,
                                "SELECT (SELECT count(*) FROM audit_record), count(*),"
                                " (SELECT audit_batches FROM continuity_record)"
                                " FROM audit_record INDEXED BY audit_anonymous WHERE " IS_ANONYMOUS,
                                NULL);
    if (row)
        *(struct audit_counts *)context =
            (struct audit_counts){row_integer(row, 0), row_integer(row, 1), row_integer(row, 2)};
    return STORE_OK;
}

struct removal {
    const char *sql;
    int64_t excess;
    struct audit_counts *counts;
};

static enum store_result remove_batch(struct database *database, void *context)
{
    struct removal *removal = context;
    if (!sql_changes(database,
                     "UPDATE continuity_record SET audit_batches = ?1 + 1 WHERE audit_batches = ?1",
                     SQL_VALUES(sql_integer(removal->counts->batches))))
        return STORE_CONFLICT;
    removal->counts->batches++;
    int64_t count = removal->excess < AUDIT_BATCH ? removal->excess : AUDIT_BATCH;
    sql_run(database, removal->sql, SQL_VALUES(sql_integer(count)));
    removal->excess -= count;
    return STORE_OK;
}

/* Each batch is a write of its own, so others get their turn. Says whether any rows are left. */
static bool remove_excess(struct store *store, struct audit_counts *counts, const char *sql,
                          int64_t excess)
{
    struct removal removal = {sql, excess, counts};
    for (int i = 0; i < AUDIT_BATCHES && removal.excess > 0; i++)
        if (store_write(store, remove_batch, &removal) != STORE_OK)
            return false;
    return removal.excess > 0;
}

static bool sweep_audit(struct store *store, int64_t rows)
{
    struct audit_counts counts = {0};
    store_read(store, count_audit, &counts);
    bool more_anonymous =
        remove_excess(store, &counts,
                      "DELETE FROM audit_record WHERE id IN (SELECT id FROM audit_record"
                      " INDEXED BY audit_anonymous WHERE " IS_ANONYMOUS " ORDER BY id LIMIT ?1)",
                      counts.anonymous - (rows + ANONYMOUS_SHARE - 1) / ANONYMOUS_SHARE);
    bool more_others =
        remove_excess(store, &counts,
                      "DELETE FROM audit_record WHERE id IN (SELECT id FROM audit_record"
                      " WHERE NOT (" IS_ANONYMOUS ") ORDER BY id LIMIT ?1)",
                      counts.all - counts.anonymous - rows);
    return more_anonymous || more_others;
}

enum store_result store_sweep(struct store *store, int64_t audit_rows)
{
    enum store_result tokens = store_write(store, sweep_tokens, NULL);
    if (store_is_unavailable(tokens))
        return tokens;
    return sweep_audit(store, audit_rows) ? STORE_OK : tokens;
}
