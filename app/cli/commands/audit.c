/* postern audit */
#include "app/cli/commands.h"
#include "app/console/view.h"
#include "core/base/memory.h"
#include "core/base/utc.h"
#include "store/audit/reports.h"
#include "web/page.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BATCH_ROWS 1000
#define FOLLOW_ROWS 10
#define FOLLOW_MS 200

static const char *const headings[] = {"AT", "EVENT", "USER", "CLIENT_ID", "SERVICE", "DETAIL"};

/* The log may hold a million rows and may never end, so it is printed a batch at a time. */
struct listing {
    struct store *store;
    struct audit_filter filter; /* `after` is how far it has come */
    bool as_json;
    bool follows;
    int64_t printed;
    int widths[COUNT_OF(headings)]; /* the widest so far */
};

static void print_json(struct listing *listing, struct arena *arena, const struct audit_entry *row)
{
    json_t *object = arena_json(arena, json_object());
    page_set_number(object, "id", row->id);
    page_set_text(object, "at", utc_text(arena, row->at));
    page_set_text(object, "event", row->event.event);
    page_set_text(object, "user", row->event.user);
    page_set_text(object, "client_id", row->event.client_id);
    page_set_text(object, "client_name", row->client_name);
    page_set_text(object, "service", row->event.service);
    page_set_text(object, "detail", row->event.detail);
    if (!listing->follows)
        fputs(listing->printed ? ",\n  " : "[\n  ", stdout);
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
    if (listing->follows)
        putchar('\n');
}

static void widen(struct listing *listing, const char *const *cells)
{
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        if ((int)strlen(cells[i]) > listing->widths[i])
            listing->widths[i] = (int)strlen(cells[i]);
}

static void print_line(const struct listing *listing, const char *const *cells)
{
    for (size_t i = 0; i + 1 < COUNT_OF(headings); i++)
        printf("%-*s  ", listing->widths[i], cells[i]);
    puts(cells[COUNT_OF(headings) - 1]);
}

static const char **cells_of(struct arena *arena, const struct audit_entry *row)
{
    const struct audit_event *event = &row->event;
    const char **cells = arena_array(arena, COUNT_OF(headings), sizeof *cells);
    const char *at = utc_text(arena, row->at);
    const char *texts[] = {
        at, event->event, event->user, event->client_id, event->service, event->detail};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        cells[i] = texts[i] && *texts[i] ? text_visible(arena, texts[i], strlen(texts[i])) : "-";
    return cells;
}

static void print_batch(struct listing *listing, struct arena *arena,
                        const struct audit_entry *first)
{
    for (const struct audit_entry *row = first; row && !listing->as_json; row = row->next)
        widen(listing, cells_of(arena, row));
    for (const struct audit_entry *row = first; row; row = row->next) {
        if (!listing->as_json && !listing->printed)
            print_line(listing, headings);
        if (listing->as_json)
            print_json(listing, arena, row);
        else
            print_line(listing, cells_of(arena, row));
        listing->printed++;
        listing->filter.after = row->id;
    }
}

/* Sets `id` to that of the earliest of the last `count` rows that match, or to 0 if none does. */
static enum store_result look_back(struct store *store, struct audit_filter filter, int64_t count,
                                   int64_t *id)
{
    struct arena arena = {0};
    struct audit_entry *row = NULL;
    filter.limit = count;
    enum store_result result = store_list_audit(store, &arena, &filter, &row);
    for (*id = 0; row; row = row->next)
        *id = row->id;
    arena_free(&arena);
    return result;
}

/* Rows that did not match are passed too, so that a follower never reads them again. */
static enum store_result print_new_rows(struct listing *listing)
{
    const struct audit_filter any = {.since = INT64_MIN, .until = INT64_MAX};
    int64_t newest = 0;
    enum store_result result = look_back(listing->store, any, 1, &newest);
    struct audit_filter *filter = &listing->filter;
    filter->before = newest + 1;
    filter->limit = BATCH_ROWS;
    filter->oldest_first = true;
    while (result == STORE_OK && filter->after < newest && !ferror(stdout)) {
        struct arena arena = {0};
        struct audit_entry *rows = NULL;
        result = store_list_audit(listing->store, &arena, filter, &rows);
        print_batch(listing, &arena, rows);
        if (!rows)
            filter->after = newest;
        arena_free(&arena);
    }
    return result;
}

/* False as soon as nobody reads the output. */
static bool wait_for_more(void)
{
    return fflush(stdout) == 0 && poll(&(struct pollfd){STDOUT_FILENO, 0, 0}, 1, FOLLOW_MS) <= 0;
}

static enum store_result print_log(struct listing *listing, int64_t limit)
{
    int64_t first = 0;
    enum store_result result = STORE_OK;
    if (limit)
        result = look_back(listing->store, listing->filter, limit, &first);
    listing->filter.after = first ? first - 1 : 0;
    widen(listing, headings);
    if (result == STORE_OK)
        result = print_new_rows(listing);
    while (result == STORE_OK && listing->follows && wait_for_more())
        result = print_new_rows(listing);
    if (result != STORE_OK || listing->follows)
        return result;
    if (listing->as_json)
        puts(listing->printed ? "\n]" : "[]");
    else if (!listing->printed)
        print_line(listing, headings);
    return result;
}

static enum exit_status audit(struct invocation *invocation)
{
    struct listing listing = {
        .store = invocation->store,
        .filter.like.event = flag_value(invocation, "event"),
        .filter.like.user = flag_value(invocation, "user"),
        .filter.like.client_id = flag_value(invocation, "client"),
        .filter.like.service = flag_value(invocation, "service"),
        .filter.like.detail = flag_value(invocation, "detail"),
        .as_json = flag_is_set(invocation, "json"),
        .follows = flag_is_set(invocation, "follow"),
    };
    const char *since = flag_value(invocation, "since");
    const char *wrong =
        audit_filter_set_days(&listing.filter, since, flag_value(invocation, "until"));
    if (wrong)
        return command_fail(EXIT_USAGE, "\"%s\" is not a date such as 2027-01-31", wrong);
    const char *count = flag_value(invocation, "limit");
    int64_t limit = listing.follows && !since ? FOLLOW_ROWS : 0;
    if (count && (!slice_to_integer(slice_of(count), &limit) || !limit))
        return command_fail(EXIT_USAGE, "--limit takes a whole number from 1, not \"%s\"", count);
    if (print_log(&listing, limit) != STORE_OK)
        return command_fail(EXIT_FAILED, "cannot read the audit log");
    return EXIT_DONE;
}

static const struct flag audit_flags[] = {
    {.name = "event", .value = "TEXT", .help = "only events with this in their name"},
    {.name = "user", .value = "NAME", .help = "only this user's"},
    {.name = "client", .value = "ID", .help = "only this client's; or give a part of its name"},
    {.name = "service", .value = "S", .help = "only those of this service"},
    {.name = "detail", .value = "TEXT", .help = "only those with this in their detail"},
    {.name = "since", .value = "DATE", .help = "from this day on, such as 2027-01-31, in UTC"},
    {.name = "until", .value = "DATE", .help = "up to the end of this day"},
    {.name = "limit", .value = "N", .help = "only the last N"},
    {.name = "follow", .help = "print the last 10, and then each new row"},
    {.name = "json", .help = "print JSON: an array, or with --follow an object on each line"},
    {0},
};

const struct command command_audit = {
    .name = "audit",
    .summary = "Print the audit log, oldest first",
    .examples = "postern audit --user bob --limit 50\n"
                "postern audit --event refused --follow --json\n",
    .flags = audit_flags,
    .uses_store = true,
    .run = audit,
};
