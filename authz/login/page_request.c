#include "authz/login/page_request.h"

#include "authz/login/session.h"
#include "web/page.h"

#include <inttypes.h>

static const char *read_form(struct page_request *page)
{
    const struct http_request *request = page->request;
    if (request->method != HTTP_POST)
        return form_parse(page->arena, slice_of(request->query), &page->form);
    if (!http_has_content_type(request, "application/x-www-form-urlencoded"))
        return "the body must be application/x-www-form-urlencoded";
    return form_parse(page->arena, request->body, &page->form);
}

bool page_request_begin(struct page_request *page, void *context,
                        const struct http_request *request, struct http_response *response)
{
    *page = (struct page_request){
        .authz = context,
        .request = request,
        .response = response,
        .arena = request->arena,
        .values = page_values(request),
    };
    const char *problem = read_form(page);
    if (problem) {
        page_send_error(request, response, 400, "invalid_request", problem);
        return false;
    }
    if (!page_request_store_answered(page, session_load(page)))
        return false;
    page_set_text(page->values, "user", page->user ? page->user->name : NULL);
    return true;
}

bool page_request_store_answered(struct page_request *page, enum store_result result)
{
    if (!store_is_unavailable(result))
        return true;
    page_send_unavailable(page->request, page->response);
    return false;
}

scope_set page_request_allowed_scopes(const struct page_request *page,
                                      const struct service *service)
{
    struct principal principal = user_principal(page->user, NULL);
    return service ? service_scopes_allowed(service, &principal) : 0;
}

void page_request_set_wait(struct page_request *page, int64_t seconds)
{
    http_add_header(page->response, "Retry-After", arena_format(page->arena, "%" PRId64, seconds));
    page_set_number(page->values, "seconds", seconds);
}
