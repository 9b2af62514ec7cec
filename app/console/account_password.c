/* Changing one's own password. Guessing the old one here is throttled as it is at /login. */
#include "app/console/account.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "app/console/view.h"
#include "authz/login/password_guess.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "core/crypto/password.h"
#include "store/accounts/user_admin.h"
#include "store/audit/audit.h"

#include <inttypes.h>

static void ask_again(struct page_request *page, unsigned status, const char *problem)
{
    page_set_text(page->values, "problem",
                  arena_format(page->arena, "your password was not changed: %s", problem));
    page_set_flag(page->values, "password_refused", true);
    account_send(page, status);
}

/* The change ends every session of the user, so this browser is given a new one. */
static void replace_password(struct page_request *page)
{
    struct user changed = *page->user;
    changed.password_hash = password_hash(page->arena, form_text(&page->form, "new_password"));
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

static void refuse_old_password(struct page_request *page)
{
    const char *detail = arena_format(page->arena, "wrong password, from %s",
                                      address_text(page->arena, &page->request->peer));
    store_audit_later(page->authz->store, &(struct audit_event){.event = "password.refused",
                                                                .user = page->user->name,
                                                                .detail = detail});
    ask_again(page, 403, "the current password is wrong");
}

static const char *new_password_problem(const struct page_request *page)
{
    /* Whoever signs in only through an identity provider must not bypass it with a password. */
    if (!sign_in_takes_password(page, page->user))
        return "your account does not sign in with one";
    if (!password_is_same(form_text(&page->form, "new_password"),
                          form_text(&page->form, "repeated_password")))
        return "the two new passwords differ";
    return password_problem(form_text(&page->form, "new_password"));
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
    struct password_guess guess = password_guess_check(&page, page.user->name, page.user,
                                                       form_text(&page.form, "old_password"));
    if (guess.result == GUESS_RIGHT)
        replace_password(&page);
    else if (guess.result == GUESS_WRONG)
        refuse_old_password(&page);
    else if (guess.result == GUESS_THROTTLED)
        ask_again(&page, 429,
                  arena_format(page.arena, "too many failed attempts; try again in %" PRId64 " s",
                               guess.wait_seconds));
}
