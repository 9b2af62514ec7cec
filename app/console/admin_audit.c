/* The audit log. */
#include "app/console/chart.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/view.h"
#include "core/base/utc.h"
#include "store/audit/reports.h"

static const struct pager pager = {
    "/admin/audit",
    (const char *const[]){"event", "user", "client", "service", "detail", "since", "until", NULL}};

static void describe_entry(struct page_request *page, const struct audit_entry *entry)
{
    struct arena *arena = page->arena;
    const struct audit_event *event = &entry->event;
    json_t *item = page_add_item(page->values, "rows");
    page_set_text(item, "at", utc_text(arena, entry->at));
    page_set_text(item, "event", event->event);
    page_set_flag(item, "is_refusal", entry->is_refusal);
    page_set_text(item, "owner", event->user);
    page_set_text(item, "owner_url", form_url(arena, pager.path, "user", event->user));
    page_set_text(item, "client_id", event->client_id);
    page_set_text(item, "client_name", entry->client_name);
    page_set_text(item, "client_url", form_url(arena, pager.path, "client", event->client_id));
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

/* Counting reads every row, so only a first page that cannot show them all pays for it. */
static bool describe_count(struct page_request *page, const struct audit_filter *filter,
                           const struct audit_entry *entries)
{
    int64_t count = 0;
    for (const struct audit_entry *entry = entries; entry; entry = entry->next)
        count++;
    if (filter->before)
        return true;
    if (count > VIEW_PAGE_ROWS &&
        !page_request_store_answered(page, store_count_audit(page->authz->store, filter, &count)))
        return false;
    page_set_text(page->values, "total", view_count(page->arena, count));
    page_set_flag(page->values, "only_one", count == 1);
    return true;
}

void admin_audit_page(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    struct audit_filter filter = {
        .like.event = view_field(&page, "event"),
        .like.user = view_field(&page, "user"),
        .like.client_id = view_field(&page, "client"),
        .like.service = view_field(&page, "service"),
        .like.detail = view_field(&page, "detail"),
        .before = view_field_number(&page, "from"),
        .limit = VIEW_PAGE_ROWS + 1,
    };
    view_set_filters(&page, &pager);
    if (audit_filter_set_days(&filter, view_field(&page, "since"), view_field(&page, "until"))) {
        page_set_text(page.values, "problem", "From and Until must be dates such as 2027-01-31");
        view_send(&page, 400, "admin_audit.html", "audit");
        return;
    }
    struct audit_entry *entries = NULL;
    if (!page_request_store_answered(
            &page, store_list_audit(page.authz->store, page.arena, &filter, &entries)) ||
        !describe_count(&page, &filter, entries))
        return;
    /* The chart covers the whole log, so it would mislead above a filtered or later page. */
    if (text_equal(view_first_page(&page, &pager), pager.path) && !filter.before &&
        !chart_draw(&page, CHART_DAYS))
        return;
    describe_entries(&page, entries);
    page_set_flag(page.values, "has_rows", entries);
    view_send(&page, 200, "admin_audit.html", "audit");
}
