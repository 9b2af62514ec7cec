/*
 * A wall clock that is wrongly ahead may refuse tokens, since that ends when it is put right. It
 * must not delete them, nor the rows that stop a replay. So deletion goes by the settled time: the
 * last time on record, plus what the steady clock has counted since.
 *
 * A wall clock that is ahead of that is accepted once it has stayed so for a day of running. A
 * start after a long stop looks just like a jump, and merely keeps its expired rows a day longer.
 */
#include "store/settled_time.h"

#include "store/sql/database.h"

#define RECORD_INTERVAL_SECONDS 600
#define TOLERANCE_SECONDS 60
#define ACCEPT_JUMP_AFTER_SECONDS 86400

/*
 * A record that another replica has renewed already holds the time that this one has counted, so
 * the count starts again.
 */
static int64_t seconds_since_record(struct database *database, int64_t settled_at)
{
    int64_t steady = clock_steady_seconds(database->clock);
    if (database->settled_at && database->settled_at != settled_at)
        database->time_recorded_at = steady;
    database->settled_at = settled_at;
    return steady - database->time_recorded_at;
}

int64_t sql_settled_now(struct database *database)
{
    int64_t now = sql_now(database);
    int64_t settled_at = sql_scalar(database, "SELECT settled_at FROM continuity_record", NULL);
    if (!settled_at)
        return now;
    int64_t counted = settled_at + seconds_since_record(database, settled_at);
    /* Another replica's clock may be a little behind, and what stops a replay must outlast that. */
    return (counted < now ? counted : now) - (sql_is_postgres(database) ? TOLERANCE_SECONDS : 0);
}

void sql_settle_time(struct database *database)
{
    int64_t now = sql_now(database);
    struct row *record =
        sql_first(database, "SELECT settled_at, doubted_seconds FROM continuity_record", NULL);
    if (!record)
        return;
    bool is_first = row_is_null(record, 0);
    int64_t elapsed = seconds_since_record(database, row_integer(record, 0));
    if (!is_first && elapsed < RECORD_INTERVAL_SECONDS)
        return;
    int64_t counted = row_integer(record, 0) + elapsed;
    int64_t doubted = row_integer(record, 1) + elapsed;
    bool believed =
        is_first || now <= counted + TOLERANCE_SECONDS || doubted >= ACCEPT_JUMP_AFTER_SECONDS;
    database->settled_at = believed ? now : counted;
    database->time_recorded_at += elapsed;
    sql_run(database, "UPDATE continuity_record SET settled_at = ?1, doubted_seconds = ?2",
            SQL_VALUES(sql_integer(database->settled_at), sql_integer(believed ? 0 : doubted)));
}
