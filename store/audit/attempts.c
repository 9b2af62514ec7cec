#include "store/audit/attempts.h"

#include "core/base/text.h"
#include "store/sql/sql.h"

#define KEPT_FOR_EACH_STEP 20
#define LISTED_FOR_EACH_STEP 3
#define LISTED_SECONDS (INT64_C(7) * 24 * 3600)
#define PROBLEM_BYTES_MAX 400
#define FIELD_BYTES_MAX 100

#define LIKENESS(attempt)                                                                          \
    sql_text((attempt)->step), sql_integer((attempt)->status), sql_text((attempt)->code),          \
        sql_text((attempt)->problem), sql_text((attempt)->peer), sql_text((attempt)->agent)

/* A repeat replaces its row, so the order of ids is the order of time. */
static enum store_result note_attempt(struct database *database, void *context)
{
    const struct failed_attempt *attempt = context;
    int64_t times =
        sql_scalar(database,
                   "DELETE FROM attempt_record WHERE (step, status, code, problem, peer, agent)"
                   " = (?1, ?2, ?3, ?4, ?5, ?6) RETURNING times",
                   SQL_VALUES(LIKENESS(attempt)));
    sql_run(database,
            "INSERT INTO attempt_record (step, status, code, problem, peer, agent, at, times)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            SQL_VALUES(LIKENESS(attempt), sql_integer(sql_now(database)), sql_integer(times + 1)));
    sql_run(database,
            "DELETE FROM attempt_record WHERE id IN (SELECT id FROM attempt_record"
            " WHERE step = ?1 ORDER BY id DESC LIMIT " SQL_NO_LIMIT " OFFSET ?2)",
            SQL_VALUES(sql_text(attempt->step), sql_integer(KEPT_FOR_EACH_STEP)));
    return STORE_OK;
}

void store_note_attempt_later(struct store *store, const struct failed_attempt *attempt)
{
    struct arena arena = {0};
    struct failed_attempt *copy = arena_new(&arena, sizeof *copy);
    *copy = (struct failed_attempt){
        .step = arena_string(&arena, attempt->step),
        .status = attempt->status,
        .code = text_visible(&arena, attempt->code ? attempt->code : "", FIELD_BYTES_MAX),
        .problem =
            text_visible(&arena, attempt->problem ? attempt->problem : "", PROBLEM_BYTES_MAX),
        .peer = arena_string(&arena, attempt->peer),
        .agent = text_visible(&arena, attempt->agent ? attempt->agent : "", FIELD_BYTES_MAX),
    };
    store_write_later(store, note_attempt, copy, &arena);
}

struct list_request {
    struct arena *arena;
    struct failed_attempts *attempts;
};

static enum store_result list_attempts(struct database *database, void *context)
{
    const struct list_request *request = context;
    struct arena *arena = request->arena;
    struct row *row = sql_first(
        database,
        "SELECT count(*) OVER (), step, status, code, problem, peer, agent, at, times FROM"
        " (SELECT *, rank() OVER (PARTITION BY step ORDER BY id DESC) AS age FROM attempt_record)"
        " AS ranked WHERE age <= ?1 AND at > ?2 ORDER BY id DESC",
        SQL_VALUES(sql_integer(LISTED_FOR_EACH_STEP),
                   sql_integer(sql_now(database) - LISTED_SECONDS)));
    size_t count = row ? (size_t)row_integer(row, 0) : 0;
    struct failed_attempt *items = arena_array(arena, count, sizeof *items);
    for (size_t i = 0; row && i < count; i++, row = sql_next(row))
        items[i] = (struct failed_attempt){
            .step = row_text(row, 1, arena),
            .status = row_integer(row, 2),
            .code = row_text(row, 3, arena),
            .problem = row_text(row, 4, arena),
            .peer = row_text(row, 5, arena),
            .agent = row_text(row, 6, arena),
            .at = row_integer(row, 7),
            .times = row_integer(row, 8),
        };
    *request->attempts = (struct failed_attempts){items, count};
    return STORE_OK;
}

enum store_result store_list_attempts(struct store *store, struct arena *arena,
                                      struct failed_attempts *attempts)
{
    return store_read(store, list_attempts, &(struct list_request){arena, attempts});
}
