#include "app/console/factors.h"

#include "app/console/account.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "authz/factor/codes.h"
#include "authz/login/passkey.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "web/page.h"

static bool needs_factor(const struct page_request *page, const struct user *user)
{
    return sign_in_takes_password(page, user) &&
           policy_requires_factor(page->request->policy, user->admin);
}

bool factors_describe(struct page_request *page, const struct user *user)
{
    struct factor_list held;
    if (!page_request_store_answered(
            page, store_list_factors(page->authz->store, page->arena, user->id, &held)))
        return false;
    const char *rp_id = passkey_party(page).id;
    for (const struct factor *factor = held.first; factor; factor = factor->next) {
        json_t *item = page_add_item(page->values, "factors");
        page_set_text(item, "factor_id", factor->id);
        page_set_flag(item, "is_passkey", factor->kind == FACTOR_PASSKEY);
        page_set_text(item, "label", factor->label);
        page_set_text(item, "other_host", text_equal(factor->rp_id, rp_id) ? NULL : factor->rp_id);
        view_set_time(page, item, "created", factor->created_at);
        view_set_time(page, item, "used", factor->last_used_at);
        if (factor->kind == FACTOR_TOTP)
            page_set_flag(page->values, "has_totp", true);
    }
    page_set_flag(page->values, "has_factors", held.first);
    page_set_flag(page->values, "needs_factor", needs_factor(page, user));
    page_set_number(page->values, "codes_left", held.recovery_codes);
    return true;
}

/* False if the request has been answered. */
static bool begin_change(struct page_request *page, void *console,
                         const struct http_request *request, struct http_response *response,
                         struct factor_owner *owner)
{
    if (!guard_authorize(page, console, request, response) ||
        !sign_in_require_recent(page, "/account#factors"))
        return false;
    *owner = (struct factor_owner){page->user, session_hash(page)};
    return true;
}

void factors_remove(void *context, const struct http_request *request,
                    struct http_response *response)
{
    struct page_request page;
    struct factor_owner owner;
    if (!begin_change(&page, context, request, response, &owner))
        return;
    enum store_result result = store_remove_factor(
        page.authz->store, owner, view_field(&page, "factor"), needs_factor(&page, page.user));
    if (result == STORE_CONFLICT) {
        page_set_text(page.values, "problem",
                      "your account must have a second factor; add another one first");
        account_send(&page, 409);
    } else if (guard_require_found(&page, result, "you have no such second factor")) {
        notice_redirect(&page, "/account", (struct notice){.done = "factor"});
    }
}

/* The reply to this POST is the only place where the codes are ever shown. */
void factors_replace_codes(void *context, const struct http_request *request,
                           struct http_response *response)
{
    struct page_request page;
    struct factor_owner owner;
    if (!begin_change(&page, context, request, response, &owner))
        return;
    enum store_result result = store_replace_recovery_codes(page.authz->store, owner,
                                                            codes_make_recovery(&page, page.user));
    if (!guard_require_found(&page, result, "recovery codes need a second factor; add one first"))
        return;
    page_set_text(page.values, "next", "/account");
    page_send(response, 200, "factor_done.html", page.values);
}

void factors_clear(void *context, const struct http_request *request,
                   struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    struct store *store = page.authz->store;
    struct user subject;
    enum store_result found =
        store_find_user(store, page.arena, view_field(&page, "name"), &subject);
    if (!guard_require_found(&page, found, "there is no such user"))
        return;
    const char *url = admin_user_url(&page, subject.name);
    if (sign_in_require_recent(&page, url) &&
        guard_require_found(&page, store_clear_factors(store, subject.name, page.user->name),
                            "you are no longer an admin"))
        notice_redirect(&page, url, (struct notice){.done = "factors", .subject = subject.name});
}
