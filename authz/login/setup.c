#include "authz/login/setup.h"

#include "authz/login/csrf.h"
#include "authz/login/new_password.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "core/crypto/random.h"
#include "store/accounts/setup.h"
#include "web/page.h"

#define LINK_SECONDS 3600

const char *setup_link_create(struct authz *authz, struct arena *arena, const char *issuer)
{
    if (store_has_users(authz->store) != STORE_NOT_FOUND)
        return NULL;
    const char *token = random_secret(arena, "");
    struct digest hash = digest_of(slice_of(token));
    enum store_result result =
        store_is_remote(authz->store)
            ? store_share_setup(authz->store, arena, authz->sealer, LINK_SECONDS, &token)
            : store_open_setup(authz->store, &hash, LINK_SECONDS);
    if (result != STORE_OK)
        return NULL;
    return arena_format(arena, "%s/setup?token=%s", issuer, token);
}

static struct digest token_hash(const struct page_request *page)
{
    return digest_of(slice_of(form_text(&page->form, "token")));
}

static void refuse_link(struct page_request *page)
{
    page_set_text(page->values, "title", "This setup link does not work");
    page_send_error_with(page->response, 403, "access_denied",
                         "a setup link works once, and for an hour; while there is no account, "
                         "postern prints a new one each time it starts",
                         page->values);
}

/* False if the request has been answered. */
static bool check_link(struct page_request *page)
{
    struct digest hash = token_hash(page);
    enum store_result result = page->request->policy->sso.passwords_off
                                   ? STORE_NOT_FOUND
                                   : store_check_setup(page->authz->store, &hash);
    if (result != STORE_OK && page_request_store_answered(page, result))
        refuse_link(page);
    return result == STORE_OK;
}

static void send_form(struct page_request *page, unsigned status)
{
    page_set_text(page->values, "token", form_value(&page->form, "token"));
    page_set_text(page->values, "username", sign_in_name(page));
    page_set_flag(page->values, "asks_name", true);
    csrf_offer(page, NULL);
    page_send(page->response, status, "setup.html", page->values);
}

void setup_page(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (page_request_begin(&page, context, request, response) && check_link(&page))
        send_form(&page, 200);
}

static void create_account(struct page_request *page, const char *name)
{
    struct user user = {.name = name, .password_hash = new_password_hash(page), .admin = true};
    if (!user.password_hash)
        return;
    struct digest hash = token_hash(page);
    enum store_result result = store_finish_setup(page->authz->store, page->arena, &hash, &user);
    if (result == STORE_CONFLICT) {
        page_set_text(page->values, "name_problem", "a removed account had this name");
        send_form(page, 409);
    } else if (result == STORE_NOT_FOUND) {
        refuse_link(page);
    } else if (page_request_store_answered(page, result)) {
        /* The account exists now. Without a session, "/" asks for its password. */
        session_start(page, &user, "setup link");
        http_redirect(page->response, "/");
    }
}

void setup_submit(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response) || !check_link(&page))
        return;
    if (!csrf_is_valid(&page, NULL)) {
        page_set_flag(page.values, "stale", true);
        send_form(&page, 403);
        return;
    }
    const char *name = sign_in_name(&page);
    page_set_text(page.values, "name_problem", principal_name_problem(name));
    if (new_password_check(&page) && !principal_name_problem(name))
        create_account(&page, name);
    else
        send_form(&page, 400);
}
