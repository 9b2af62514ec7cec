#include "store/audit/audit.h"

#include "core/base/text.h"
#include "store/audit/tally.h"
#include "store/sql/sql.h"

#define FIELD_BYTES_MAX 512

/* Enough for the usual event and its write. Under load, a thousand wait for a commit. */
#define QUEUED_EVENT_BYTES 352

/* Peers choose some of these values, and an administrator reads them in a terminal. */
static struct audit_event *copy_event(struct arena *arena, const struct audit_event *event)
{
    struct audit_event *copy = arena_new(arena, sizeof *copy);
    *copy = (struct audit_event){
        .event = arena_string(arena, event->event),
        .user = text_visible(arena, event->user, FIELD_BYTES_MAX),
        .client_id = text_visible(arena, event->client_id, FIELD_BYTES_MAX),
        .service = text_visible(arena, event->service, FIELD_BYTES_MAX),
        .detail = text_visible(arena, event->detail, FIELD_BYTES_MAX),
    };
    return copy;
}

static enum store_result insert_event(struct database *database, void *context)
{
    const struct audit_event *event = context;
    sql_run(database,
            "INSERT INTO audit_record (at, event, \"user\", client_id, service, detail)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            SQL_VALUES(sql_integer(sql_now(database)), sql_text(event->event),
                       sql_text(event->user), sql_text(event->client_id), sql_text(event->service),
                       sql_text(event->detail)));
    return STORE_OK;
}

void sql_audit(struct database *database, const struct audit_event *event)
{
    struct arena arena = {0};
    insert_event(database, copy_event(&arena, event));
    arena_free(&arena);
}

static void queue_event(struct store *store, const struct audit_event *event)
{
    struct arena arena = arena_small(QUEUED_EVENT_BYTES);
    store_write_later(store, insert_event, copy_event(&arena, event), &arena);
}

void store_audit_later(struct store *store, const struct audit_event *event)
{
    if (tallies_allow_row(store_tallies(store), event))
        queue_event(store, event);
}

void store_audit_counts(struct store *store, bool all)
{
    tallies_drain(store_tallies(store), all, queue_event, store);
}
