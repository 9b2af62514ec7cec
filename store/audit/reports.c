#include "store/audit/reports.h"

#include "store/sql/sql.h"

#include <time.h>

/* The same expression as in the index audit_by_time, so that counting need not read the table. */
#define IS_REFUSAL "(glob('*.refused', event) OR glob('*.failed', event))"

#define PATTERN_BYTES 4096

struct audit_listing {
    struct arena *arena;
    const struct audit_filter *filter;
    struct audit_entry **tail;
};

/* The parameters are those of query_audit(). LIKE ignores the case of ASCII letters. */
#define MATCHING_ROWS                                                                              \
    " FROM audit_record a NOT INDEXED WHERE at >= ?7 AND at < ?8 AND id < ?9 AND id > ?10"         \
    " AND (?2 IS NULL OR \"user\" LIKE ?2 ESCAPE '\\')"                                            \
    " AND (?4 IS NULL OR service LIKE ?4 ESCAPE '\\')"                                             \
    " AND (?3 IS NULL OR client_id LIKE ?3 ESCAPE '\\' OR client_id IN ("                          \
    "  SELECT client_id FROM client_record WHERE name LIKE ?6 ESCAPE '\\' UNION ALL"               \
    "  SELECT client_id FROM removed_client_record WHERE name LIKE ?6 ESCAPE '\\'))"               \
    " AND (?5 IS NULL OR detail LIKE ?5 ESCAPE '\\')"                                              \
    " AND (?1 IS NULL OR event LIKE ?1 ESCAPE '\\' OR lower(?1) = '%refused%' AND " IS_REFUSAL ")"

/* Sets `time` to `offset` seconds after the day's start. */
static bool read_day(const char *date, int64_t offset, int64_t *time)
{
    struct tm calendar = {0};
    const char *rest = strptime(date, "%Y-%m-%d", &calendar);
    int day = calendar.tm_mday;
    *time = timegm(&calendar) + offset;
    return rest && !*rest && calendar.tm_mday == day;
}

const char *audit_filter_set_days(struct audit_filter *filter, const char *first, const char *last)
{
    filter->since = INT64_MIN;
    filter->until = INT64_MAX;
    if (first && !read_day(first, 0, &filter->since))
        return first;
    return last && !read_day(last, 86400, &filter->until) ? last : NULL;
}

/* A LIKE pattern for `part` between two `ends`, or NULL. SQLite refuses a very long pattern. */
static struct sql_value pattern(struct arena *arena, const char *ends, const char *part)
{
    if (!part)
        return sql_text(NULL);
    struct slice text = slice_first(slice_of(part), PATTERN_BYTES);
    char *escaped = arena_new(arena, 2 * text.length + 1);
    char *end = escaped;
    for (size_t i = 0; i < text.length; i++) {
        if (slice_contains(SLICE("%_\\"), text.data[i]))
            *end++ = '\\';
        *end++ = text.data[i];
    }
    return sql_text(arena_format(arena, "%s%s%s", ends, escaped, ends));
}

static struct row *query_audit(struct database *database, struct arena *arena, const char *sql,
                               const struct audit_filter *filter)
{
    const struct audit_event *like = &filter->like;
    return sql_first(
        database, sql,
        SQL_VALUES(pattern(arena, "%", like->event), pattern(arena, "", like->user),
                   pattern(arena, "", like->client_id), pattern(arena, "", like->service),
                   pattern(arena, "%", like->detail), pattern(arena, "%", like->client_id),
                   sql_integer(filter->since), sql_integer(filter->until),
                   sql_integer(filter->before ? filter->before : INT64_MAX),
                   sql_integer(filter->after), sql_integer(filter->limit)));
}

#define SELECT_ENTRIES                                                                             \
    "SELECT id, at, event, \"user\", client_id, service, detail, coalesce("                        \
    " (SELECT name FROM client_record WHERE client_id = a.client_id),"                             \
    " (SELECT name FROM removed_client_record WHERE client_id = a.client_id)),"                    \
    " " IS_REFUSAL MATCHING_ROWS

static enum store_result list_audit(struct database *database, void *context)
{
    static const char oldest_first[] = SELECT_ENTRIES " ORDER BY id LIMIT ?11";
    static const char newest_first[] = SELECT_ENTRIES " ORDER BY id DESC LIMIT ?11";
    struct audit_listing *listing = context;
    struct arena *arena = listing->arena;
    const char *sql = listing->filter->oldest_first ? oldest_first : newest_first;
    for (struct row *row = query_audit(database, arena, sql, listing->filter); row;
         row = sql_next(row)) {
        struct audit_entry *entry = arena_new(arena, sizeof *entry);
        *entry = (struct audit_entry){
            .id = row_integer(row, 0),
            .at = row_integer(row, 1),
            .event.event = row_text(row, 2, arena),
            .event.user = row_text(row, 3, arena),
            .event.client_id = row_text(row, 4, arena),
            .event.service = row_text(row, 5, arena),
            .event.detail = row_text(row, 6, arena),
            .client_name = row_text(row, 7, arena),
            .is_refusal = row_integer(row, 8),
        };
        *listing->tail = entry;
        listing->tail = &entry->next;
    }
    return STORE_OK;
}

enum store_result store_list_audit(struct store *store, struct arena *arena,
                                   const struct audit_filter *filter, struct audit_entry **first)
{
    *first = NULL;
    return store_read_bulk(store, list_audit, &(struct audit_listing){arena, filter, first});
}

struct audit_count {
    struct arena arena;
    struct audit_filter filter;
    int64_t count;
};

static enum store_result count_audit(struct database *database, void *context)
{
    struct audit_count *request = context;
    struct row *row = query_audit(database, &request->arena,
                                  "SELECT count(*)" MATCHING_ROWS " LIMIT ?11", &request->filter);
    request->count = row ? row_integer(row, 0) : 0;
    return STORE_OK;
}

enum store_result store_count_audit(struct store *store, const struct audit_filter *filter,
                                    int64_t *count)
{
    struct audit_count request = {.filter = *filter};
    request.filter.before = 0;
    request.filter.limit = 1;
    enum store_result result = store_read_bulk(store, count_audit, &request);
    arena_free(&request.arena);
    *count = request.count;
    return result;
}

struct activity_request {
    struct activity *periods;
    size_t count;
};

static enum store_result count_activity(struct database *database, void *context)
{
    const struct activity_request *request = context;
    for (size_t i = 0; i < request->count; i++) {
        struct activity *period = &request->periods[i];
        struct row *row =
            sql_first(database,
                      "SELECT count(*), count(*) FILTER (WHERE " IS_REFUSAL ") FROM audit_record"
                      " WHERE at >= ?1 AND at < ?2",
                      SQL_VALUES(sql_integer(period->start), sql_integer(period->end)));
        if (!row)
            return STORE_FAILED;
        period->events = row_integer(row, 0);
        period->refusals = row_integer(row, 1);
    }
    return STORE_OK;
}

enum store_result store_count_activity(struct store *store, struct activity *periods, size_t count)
{
    return store_read_bulk(store, count_activity, &(struct activity_request){periods, count});
}

static enum store_result count_totals(struct database *database, void *context)
{
    *(struct totals *)context = (struct totals){
        .users = sql_scalar(database, "SELECT count(*) FROM user_record", NULL),
        .clients = sql_scalar(database, "SELECT count(*) FROM client_record", NULL),
        .grants = sql_scalar(database, "SELECT count(*) FROM grant_record", NULL),
    };
    return STORE_OK;
}

enum store_result store_count_totals(struct store *store, struct totals *totals)
{
    return store_read(store, count_totals, totals);
}
