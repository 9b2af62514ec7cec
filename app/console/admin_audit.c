/* The audit log. */
#include "app/console/chart.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/view.h"
#include "store/audit/reports.h"

#include <time.h>

static const struct pager pager = {
    "/admin/audit",
    (const char *const[]){"event", "user", "client", "service", "detail", "until", NULL}};

/* The end of a day such as "2027-01-31", in UTC. 0 if it is no date. */
static int64_t end_of_day(const char *date)
{
    struct tm calendar = {0};
    const char *rest = strptime(date, "%Y-%m-%d", &calendar);
    return rest && !*rest ? timegm(&calendar) + 86400 : 0;
}

static void describe_entry(struct page_request *page, const struct audit_entry *entry)
{
    struct arena *arena = page->arena;
    const struct audit_event *event = &entry->event;
    json_t *item = page_add_item(page->values, "rows");
    page_set_text(item, "at", view_time(arena, entry->at));
    page_set_text(item, "event", event->event);
    page_set_flag(item, "is_refusal", entry->is_refusal);
    page_set_text(item, "owner", event->user);
    page_set_text(item, "owner_url", view_url(arena, pager.path, "user", event->user));
    page_set_text(item, "client_id", event->client_id);
    page_set_text(item, "client_name", entry->client_name);
    page_set_text(item, "client_url", view_url(arena, pager.path, "client", event->client_id));
    page_set_text(item, "service", event->service);
    page_set_text(item, "detail", event->detail);
    if (text_equal(event->event, "tool.called") && event->detail)
        json_object_set_new(item, "call", json_loads(event->detail, 0, NULL));
}

static void describe_entries(struct page_request *page, const struct audit_entry *first)
{
    size_t count = 0;
    for (const struct audit_entry *entry = first; entry; entry = entry->next) {
        describe_entry(page, entry);
        if (++count == VIEW_PAGE_ROWS && entry->next) {
            view_set_next_page_at(page, &pager, entry->id);
            return;
        }
    }
}

void admin_audit_page(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const char *until = view_field(&page, "until");
    const struct audit_filter filter = {
        .like.event = view_field(&page, "event"),
        .like.user = view_field(&page, "user"),
        .like.client_id = view_field(&page, "client"),
        .like.service = view_field(&page, "service"),
        .like.detail = view_field(&page, "detail"),
        .until = until ? end_of_day(until) : 0,
        .before = view_field_number(&page, "from"),
        .limit = VIEW_PAGE_ROWS + 1,
    };
    if (until && !filter.until) {
        guard_refuse_form(&page, "until must be a date such as 2027-01-31");
        return;
    }
    struct audit_entry *entries = NULL;
    if (!page_request_store_answered(
            &page, store_list_audit(page.authz->store, page.arena, &filter, &entries)))
        return;
    /* The chart covers the whole log, so it would mislead above a filtered or later page. */
    if (text_equal(view_first_page(&page, &pager), pager.path) && !filter.before &&
        !chart_draw(&page, CHART_DAYS))
        return;
    view_set_filters(&page, &pager);
    describe_entries(&page, entries);
    page_set_flag(page.values, "has_rows", entries);
    view_send(&page, 200, "admin_audit.html", "audit");
}
