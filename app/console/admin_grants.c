/* Everybody's grants. */
#include "app/console/grants.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/view.h"

static const struct pager pager = {"/admin/grants",
                                   (const char *const[]){"user", "client", "service", NULL}};

void admin_grants_page(void *context, const struct http_request *request,
                       struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const struct grant_filter filter = {
        .user = view_field(&page, "user"),
        .client_id = view_field(&page, "client"),
        .service = view_field(&page, "service"),
        .before = view_field_number(&page, "from"),
        .limit = VIEW_PAGE_ROWS + 1,
    };
    struct grant_entry *grants = NULL;
    if (!page_request_store_answered(
            &page, store_list_grants(page.authz->store, page.arena, &filter, &grants)))
        return;
    view_set_filters(&page, &pager);
    grants_describe(&page, "rows", grants, &pager);
    page_set_flag(page.values, "has_rows", grants);
    view_send(&page, 200, "admin_grants.html", "grants");
}

void admin_revoke(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (guard_authorize(&page, context, request, response))
        grants_revoke(&page, NULL, &pager);
}
