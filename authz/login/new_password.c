#include "authz/login/new_password.h"

#include "core/crypto/password.h"
#include "web/page.h"

bool new_password_check(struct page_request *page)
{
    const char *password = form_text(&page->form, "password");
    const char *repeated = form_value(&page->form, "repeated_password");
    const char *problem = password_problem(password);
    if (!problem && repeated && !password_is_same(password, repeated))
        problem = "the two passwords differ";
    page_set_text(page->values, "password_problem", problem);
    return !problem;
}

const char *new_password_hash(struct page_request *page)
{
    if (http_move_to_lane(page->request, page->response, LANE_PASSWORD))
        return NULL;
    const char *hash = password_hash(page->arena, form_text(&page->form, "password"));
    if (!hash)
        page_send_error(page->request, page->response, 503, "temporarily_unavailable",
                        "there is too little memory to hash the password; try again in a moment");
    return hash;
}
