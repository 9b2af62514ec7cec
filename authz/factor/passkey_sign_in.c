/* Signing in with a passkey and no password. */
#include "authz/factor/handlers.h"
#include "authz/login/passkey.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"

static void refuse(struct page_request *page, const struct user *user, const char *problem)
{
    sign_in_refuse_passkey(page, user, problem);
    sign_in_ask_after_passkey(page);
}

static void sign_in_as(struct page_request *page, const struct user *user,
                       const struct factor *passkey)
{
    struct factor_proof proof;
    const char *problem = passkey_read_assertion(page, passkey, true, &proof);
    if (problem) {
        refuse(page, user, problem);
        return;
    }
    enum store_result result = session_start_by_passkey(page, user, &proof);
    if (result == STORE_OK)
        http_redirect(page->response, sign_in_next(page));
    else if (page_request_store_answered(page, result))
        refuse(page, user, result == STORE_CONFLICT ? PASSKEY_REPLAYED : PASSKEY_UNKNOWN);
}

void passkey_sign_in(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request page;
    if (!sign_in_begin_form(&page, context, request, response))
        return;
    struct factor passkey;
    struct user user;
    enum store_result found = passkey_find(&page, &passkey);
    if (found == STORE_OK)
        found = store_find_user_by_id(page.authz->store, page.arena, passkey.user_id, &user);
    if (found == STORE_OK && sign_in_takes_password(&page, &user))
        sign_in_as(&page, &user, &passkey);
    else if (page_request_store_answered(&page, found))
        refuse(&page, NULL, PASSKEY_UNKNOWN);
}
