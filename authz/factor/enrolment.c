#include "authz/factor/enrolment.h"

#include "authz/factor/codes.h"
#include "authz/login/csrf.h"
#include "authz/login/passkey.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "core/crypto/random.h"
#include "web/page.h"

/* Only an enrolment that interrupts a sign-in has a `next`. */
static const char *next_or(const struct page_request *page, const char *otherwise)
{
    return form_value(&page->form, "next") ? sign_in_next(page) : otherwise;
}

static void ask_to_sign_in(struct page_request *page)
{
    http_redirect(page->response,
                  form_url(page->arena, "/login", "next", next_or(page, page->request->path)));
}

/* False if the request has been answered. */
static bool authorize(struct page_request *page, const struct user *user)
{
    if (!user || (page->claimant && user->has_factor)) {
        ask_to_sign_in(page);
        return false;
    }
    if (!csrf_require(page, user))
        return false;
    if (!sign_in_takes_password(page, user)) {
        page_send_error(page->request, page->response, 403, "access_denied",
                        "you sign in through an identity provider; add a second factor there");
        return false;
    }
    return sign_in_require_recent(page, page->request->path);
}

bool enrolment_begin(struct enrolment *enrolment, void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request *page = &enrolment->page;
    if (!page_request_begin(page, context, request, response))
        return false;
    const struct user *user = enrolment->user = session_holder(page);
    if (!authorize(page, user))
        return false;
    const char *next = next_or(page, NULL);
    page_set_text(page->values, "name", user->name);
    page_set_text(page->values, "next", next);
    page_set_flag(page->values, "is_required", page->claimant);
    page_set_text(page->values, "totp_url", form_url(page->arena, "/account/totp", "next", next));
    if (passkey_works_here(page))
        page_set_text(page->values, "passkey_url",
                      form_url(page->arena, "/account/passkey", "next", next));
    csrf_offer(page, user);
    return page_request_store_answered(
        page, store_list_factors(page->authz->store, page->arena, user->id, &enrolment->held));
}

enum store_result enrolment_finish(struct enrolment *enrolment, struct factor *factor)
{
    struct page_request *page = &enrolment->page;
    struct user user = *enrolment->user;
    struct factor_owner owner = {&user, session_hash(page)};
    factor->id = random_id(page->arena, "");
    enum store_result result =
        store_add_factor(page->authz->store, owner, factor,
                         user.has_factor ? NULL : codes_make_recovery(page, &user));
    if (result == STORE_OK) {
        /* The factor exists now. Without the new session, the next page asks for it. */
        user.has_factor = true;
        session_renew_with_factor(page, &user);
        page_set_text(page->values, "added",
                      factor->kind == FACTOR_TOTP ? "authenticator app" : "passkey");
        page_set_text(page->values, "next", next_or(page, "/account"));
        page_send(page->response, 200, "factor_done.html", page->values);
    } else if (page_request_store_answered(page, result) && result == STORE_NOT_FOUND) {
        ask_to_sign_in(page);
    }
    return result;
}
