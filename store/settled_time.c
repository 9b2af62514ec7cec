/*
 * A wall clock that is wrongly ahead may refuse tokens, since that ends when it is put right. It
 * must not delete them, nor the rows that stop a replay. So deletion goes by the settled time: the
 * last time on record, plus what the steady clock has counted since.
 *
 * A wall clock that is ahead of that is accepted once it has stayed so for a day of running. A
 * start after a long stop looks just like a jump, and merely keeps its expired rows a day longer.
 */
#include "store/settled_time.h"

#include "store/sqlite/database.h"

#define RECORD_INTERVAL_SECONDS 600
#define TOLERANCE_SECONDS 60
#define ACCEPT_JUMP_AFTER_SECONDS 86400

static int64_t seconds_since_record(const struct database *database)
{
    return clock_steady_seconds(database->clock) - database->time_recorded_at;
}

int64_t sql_settled_now(struct database *database)
{
    return sql_scalar(
        database, "SELECT coalesce(min(?1, settled_at + ?2), ?1) FROM continuity_record",
        SQL_VALUES(sql_integer(sql_now(database)), sql_integer(seconds_since_record(database))));
}

void sql_settle_time(struct database *database)
{
    int64_t now = sql_now(database);
    int64_t elapsed = seconds_since_record(database);
    struct row *record =
        sql_first(database, "SELECT settled_at, doubted_seconds FROM continuity_record", NULL);
    bool is_first = record && row_is_null(record, 0);
    if (!record || (!is_first && elapsed < RECORD_INTERVAL_SECONDS))
        return;
    int64_t counted = row_integer(record, 0) + elapsed;
    int64_t doubted = row_integer(record, 1) + elapsed;
    bool believed =
        is_first || now <= counted + TOLERANCE_SECONDS || doubted >= ACCEPT_JUMP_AFTER_SECONDS;
    sql_run(database, "UPDATE continuity_record SET settled_at = ?1, doubted_seconds = ?2",
            SQL_VALUES(sql_integer(believed ? now : counted), sql_integer(believed ? 0 : doubted)));
    database->time_recorded_at += elapsed;
}
