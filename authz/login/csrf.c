#include "authz/login/csrf.h"

#include "authz/login/cookie.h"
#include "core/base/encoding.h"
#include "core/crypto/random.h"
#include "web/page.h"

static const char *token_for(const struct page_request *page, const char *browser,
                             const struct user *user)
{
    /* An id has no space, so no two pairs give the same text. */
    const char *pair = arena_format(page->arena, "%s %s", user ? user->id : "", browser);
    struct digest mac = sealer_mac(page->authz->sealer, "csrf", slice_of(pair));
    return base64url_text(page->arena, digest_slice(&mac));
}

/* Two tabs that open together each get a cookie. The browser keeps both, so both forms work. */
void csrf_offer(struct page_request *page, const struct user *user)
{
    const char *browser = cookie_get_first(page, COOKIE_BROWSER);
    if (!browser) {
        browser = random_secret(page->arena, "");
        cookie_add(page, COOKIE_BROWSER, browser);
    }
    page_set_text(page->values, "csrf", token_for(page, browser, user));
    page_set_text(page->values, "once", random_id(page->arena, ""));
}

bool csrf_is_valid(const struct page_request *page, const struct user *user)
{
    struct strings held = cookie_get_all(page, COOKIE_BROWSER);
    for (size_t i = 0; i < held.count; i++) {
        if (secret_equal(form_value(&page->form, "csrf"), token_for(page, held.items[i], user)))
            return true;
    }
    return false;
}

bool csrf_require(struct page_request *page, const struct user *user)
{
    if (page->request->method != HTTP_POST || csrf_is_valid(page, user))
        return true;
    page_send_error(page->request, page->response, 403, "invalid_request",
                    "this form was not made for this browser; reload it and try again");
    return false;
}
