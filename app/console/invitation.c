#include "app/console/invitation.h"

#include "app/console/console.h"
#include "app/console/handlers.h"
#include "authz/login/csrf.h"
#include "authz/login/session.h"
#include "core/crypto/password.h"
#include "store/accounts/invitations.h"
#include "web/page.h"

const char *invitation_link(struct arena *arena, const char *issuer, const char *token)
{
    return arena_format(arena, "%s/invite?token=%s", issuer, token);
}

static struct digest token_hash(const struct page_request *page)
{
    const char *token = form_value(&page->form, "token");
    return digest_of(slice_of(token ? token : ""));
}

/* Whether the result is STORE_OK. If not, the request has been answered. */
static bool link_works(struct page_request *page, enum store_result result)
{
    if (result != STORE_OK && page_request_store_answered(page, result)) {
        page_set_text(page->values, "title", "This invitation does not work");
        page_send_error_with(page->response, 403, "access_denied",
                             "an invitation works once, and for a week; sign in if you have used "
                             "it, or else ask whoever invited you for a new one",
                             page->values);
    }
    return result == STORE_OK;
}

/*
 * False if the request has been answered. A GET, such as a mail scanner's, does not use up the
 * invitation.
 */
static bool begin(struct page_request *page, const struct console *console,
                  const struct http_request *request, struct http_response *response)
{
    if (!page_request_begin(page, console->authz, request, response))
        return false;
    if (request->policy->sso.passwords_off) {
        page_send_error(request, response, 403, "access_denied",
                        "this server has no passwords; sign in through its identity provider");
        return false;
    }
    struct digest hash = token_hash(page);
    struct invitation invitation = {0};
    if (!link_works(page,
                    store_find_invitation(page->authz->store, page->arena, &hash, &invitation)))
        return false;
    page_set_text(page->values, "username", invitation.name);
    page_set_text(page->values, "inviter", invitation.inviter);
    page_set_text(page->values, "token", form_value(&page->form, "token"));
    return true;
}

static void send_form(struct page_request *page, unsigned status)
{
    csrf_offer(page, NULL);
    page_send(page->response, status, "invitation.html", page->values);
}

void invitation_page(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request page;
    if (begin(&page, context, request, response))
        send_form(&page, 200);
}

static void create_account(struct page_request *page, const char *password)
{
    struct user user = {.password_hash = password_hash(page->arena, password)};
    if (!user.password_hash) {
        page_send_error(page->request, page->response, 503, "temporarily_unavailable",
                        "there is too little memory to hash the password; try again in a moment");
        return;
    }
    struct digest hash = token_hash(page);
    if (!link_works(page, store_accept_invitation(page->authz->store, page->arena, &hash, &user)))
        return;
    /* The account exists now. Without a session, "/" asks for its password. */
    session_start(page, &user, "invitation");
    http_redirect(page->response, "/");
}

void invitation_accept(void *context, const struct http_request *request,
                       struct http_response *response)
{
    struct page_request page;
    if (!begin(&page, context, request, response))
        return;
    if (!csrf_is_valid(&page, NULL)) {
        page_set_flag(page.values, "stale", true);
        send_form(&page, 403);
        return;
    }
    const char *password = form_value(&page.form, "password");
    const char *problem = password_problem(password ? password : "");
    page_set_text(page.values, "password_problem", problem);
    if (problem)
        send_form(&page, 400);
    else if (!http_move_to_lane(request, response, LANE_PASSWORD))
        create_account(&page, password);
}
