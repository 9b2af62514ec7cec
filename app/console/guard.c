#include "app/console/guard.h"

#include "app/console/console.h"
#include "app/console/notice.h"
#include "app/console/view.h"
#include "authz/login/csrf.h"
#include "store/audit/audit.h"

/* Only the exceptions are listed, so a new route is for admins by default. */
static bool is_for_admins(const struct http_request *request)
{
    return !text_equal(request->path, "/") &&
           !slice_starts_with(slice_of(request->path), "/account");
}

/* A POST cannot be repeated after signing in, so the user returns to /admin or /account. */
static const char *sign_in_url(const struct page_request *page)
{
    const struct http_request *request = page->request;
    const char *next = request->path;
    if (request->method == HTTP_POST)
        next = is_for_admins(request) ? "/admin" : "/account";
    else if (*request->query)
        next = arena_format(page->arena, "%s?%s", request->path, request->query);
    return form_url(page->arena, "/login", "next", text_equal(next, "/") ? NULL : next);
}

static void refuse_non_admin(struct page_request *page)
{
    store_audit_later(page->authz->store, &(struct audit_event){.event = "admin.refused",
                                                                .user = page->user->name,
                                                                .detail = page->request->path});
    page_send_error(page->request, page->response, 403, "access_denied",
                    "this page is for administrators");
}

bool guard_authorize(struct page_request *page, void *console, const struct http_request *request,
                     struct http_response *response)
{
    if (!page_request_begin(page, ((struct console *)console)->authz, request, response))
        return false;
    if (!page->user) {
        http_redirect(response, sign_in_url(page));
        return false;
    }
    if (is_for_admins(request) && !page->user->admin) {
        refuse_non_admin(page);
        return false;
    }
    if (!csrf_require(page, page->user))
        return false;
    notice_load(page);
    return true;
}

bool guard_require_found(struct page_request *page, enum store_result result, const char *missing)
{
    if (result != STORE_OK && page_request_store_answered(page, result))
        page_send_error(page->request, page->response, 404, "not_found", missing);
    return result == STORE_OK;
}

void guard_refuse_form(struct page_request *page, const char *problem)
{
    page_send_error(page->request, page->response, 400, "invalid_request", problem);
}
