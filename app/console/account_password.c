/* Changing one's own password. Guessing the old one here is throttled as it is at /login. */
#include "app/console/account.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "app/console/view.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "authz/login/throttle.h"
#include "core/crypto/password.h"
#include "store/accounts/user_admin.h"
#include "store/audit/audit.h"

#include <inttypes.h>

bool account_has_password(const struct page_request *page)
{
    return sign_in_takes_password(page, page->user);
}

static const char *form_text(const struct page_request *page, const char *name)
{
    const char *value = form_value(&page->form, name);
    return value ? value : "";
}

static void ask_again(struct page_request *page, unsigned status, const char *problem)
{
    page_set_text(page->values, "problem",
                  arena_format(page->arena, "your password was not changed: %s", problem));
    page_set_flag(page->values, "password_refused", true);
    account_send(page, status);
}

static void ask_to_wait(struct page_request *page, int64_t seconds)
{
    const char *text = arena_format(page->arena, "%" PRId64, seconds);
    http_add_header(page->response, "Retry-After", text);
    ask_again(page, 429,
              arena_format(page->arena, "too many failed attempts; try again in %s s", text));
}

/* The change ends every session of the user, so this browser is given a new one. */
static void replace_password(struct page_request *page)
{
    struct user changed = *page->user;
    changed.password_hash = password_hash(page->arena, form_text(page, "new_password"));
    if (!changed.password_hash) {
        ask_again(page, 503, "there is too little memory to hash it; try again in a moment");
        return;
    }
    enum store_result result =
        store_set_password(page->authz->store, page->user, changed.password_hash, changed.name);
    if (!guard_require_found(page, result, "your account changed meanwhile; sign in again"))
        return;
    session_renew(page, &changed, "password change");
    notice_redirect(page, view_in_list(page, &account_pager, account_pager.path),
                    (struct notice){.done = "password"});
}

static void check_old_password(struct page_request *page, const struct attempt *attempt)
{
    if (password_verify(page->user->password_hash, form_text(page, "old_password"))) {
        throttle_refund(page->authz->throttle, attempt);
        replace_password(page);
        return;
    }
    const char *detail = arena_format(page->arena, "wrong password, from %s",
                                      address_text(page->arena, &attempt->peer));
    store_audit_later(page->authz->store, &(struct audit_event){.event = "password.refused",
                                                                .user = page->user->name,
                                                                .detail = detail});
    ask_again(page, 403, "the current password is wrong");
}

static const char *new_password_problem(const struct page_request *page)
{
    if (!account_has_password(page))
        return "your account does not sign in with one";
    if (!password_is_same(form_text(page, "new_password"), form_text(page, "repeated_password")))
        return "the two new passwords differ";
    return password_problem(form_text(page, "new_password"));
}

void account_change_password(void *context, const struct http_request *request,
                             struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const char *problem = new_password_problem(&page);
    if (problem) {
        ask_again(&page, 400, problem);
        return;
    }
    struct attempt attempt = {
        .peer = request->peer,
        .name = page.user->name,
        .password_hash = page.user->password_hash,
        .device = session_known_device(&page, page.user),
    };
    int64_t wait = throttle_wait(page.authz->throttle, &attempt);
    if (wait == 0) {
        if (http_move_to_lane(request, response, LANE_PASSWORD))
            return;
        wait = throttle_charge(page.authz->throttle, &attempt);
    }
    if (wait == THROTTLE_UNAVAILABLE)
        page_request_store_answered(&page, STORE_BUSY);
    else if (wait > 0)
        ask_to_wait(&page, wait);
    else
        check_old_password(&page, &attempt);
}
