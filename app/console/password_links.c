#include "app/console/password_links.h"

#include "app/console/console.h"
#include "app/console/handlers.h"
#include "authz/login/csrf.h"
#include "authz/login/new_password.h"
#include "authz/login/session.h"
#include "store/accounts/invitations.h"
#include "store/accounts/resets.h"
#include "web/page.h"

struct link_kind {
    const char *name; /* for the audit log */
    const char *template_name;
    const char *refusal_title;
    const char *refusal;
    /* Sets the template's values. */
    enum store_result (*find)(struct page_request *page, const struct digest *hash);
    /* Gives the account the `password_hash` of `user`, and fills in the rest of it. */
    enum store_result (*use)(struct store *store, struct arena *arena, const struct digest *hash,
                             struct user *user);
};

const char *invitation_link(struct arena *arena, const char *issuer, const char *token)
{
    return arena_format(arena, "%s/invite?token=%s", issuer, token);
}

static enum store_result find_invitation(struct page_request *page, const struct digest *hash)
{
    struct invitation found = {0};
    enum store_result result = store_find_invitation(page->authz->store, page->arena, hash, &found);
    page_set_text(page->values, "username", found.name);
    page_set_text(page->values, "inviter", found.inviter);
    return result;
}

static const struct link_kind invitation = {
    .name = "invitation",
    .template_name = "invitation.html",
    .refusal_title = "This invitation does not work",
    .refusal = "an invitation works once, and for a week; sign in if you have used it, or else ask "
               "whoever invited you for a new one",
    .find = find_invitation,
    .use = store_accept_invitation,
};

const char *reset_link(struct arena *arena, const char *issuer, const char *token)
{
    return arena_format(arena, "%s/reset?token=%s", issuer, token);
}

static enum store_result find_reset(struct page_request *page, const struct digest *hash)
{
    struct user user = {0};
    enum store_result result = store_find_reset(page->authz->store, page->arena, hash, &user);
    page_set_text(page->values, "username", user.name);
    page_set_flag(page->values, "has_factor", user.has_factor);
    page_set_flag(page->values, "switches", page->user && !text_equal(page->user->id, user.id));
    return result;
}

static const struct link_kind reset = {
    .name = "reset link",
    .template_name = "reset.html",
    .refusal_title = "This reset link does not work",
    .refusal = "a reset link works once, and for a day; sign in if you have used it, or else ask "
               "for a new one",
    .find = find_reset,
    .use = store_use_reset,
};

/* Whether the result is STORE_OK. If not, the request has been answered. */
static bool link_works(const struct link_kind *kind, struct page_request *page,
                       enum store_result result)
{
    if (result != STORE_OK && page_request_store_answered(page, result)) {
        page_set_text(page->values, "title", kind->refusal_title);
        page_send_error_with(page->response, 403, "access_denied", kind->refusal, page->values);
    }
    return result == STORE_OK;
}

static void send_form(const struct link_kind *kind, struct page_request *page, unsigned status)
{
    page_set_text(page->values, "token", form_value(&page->form, "token"));
    csrf_offer(page, NULL);
    page_send(page->response, status, kind->template_name, page->values);
}

static void set_password(const struct link_kind *kind, struct page_request *page,
                         const struct digest *hash)
{
    struct user user = {.password_hash = new_password_hash(page)};
    if (!user.password_hash ||
        !link_works(kind, page, kind->use(page->authz->store, page->arena, hash, &user)))
        return;
    /* The session counts as the password alone, so "/" asks for any second factor. */
    session_start(page, &user, kind->name);
    http_redirect(page->response, "/");
}

/* A GET, such as a mail scanner's, does not use up the link. */
static void follow_link(const struct link_kind *kind, const struct console *console,
                        const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, console->authz, request, response))
        return;
    if (request->policy->sso.passwords_off) {
        page_send_error(request, response, 403, "access_denied",
                        "this server has no passwords; sign in through its identity provider");
        return;
    }
    struct digest hash = digest_of(slice_of(form_text(&page.form, "token")));
    if (!link_works(kind, &page, kind->find(&page, &hash)))
        return;
    if (request->method != HTTP_POST) {
        send_form(kind, &page, 200);
    } else if (!csrf_is_valid(&page, NULL)) {
        page_set_flag(page.values, "stale", true);
        send_form(kind, &page, 403);
    } else if (!new_password_check(&page)) {
        send_form(kind, &page, 400);
    } else {
        set_password(kind, &page, &hash);
    }
}

void invitation_page(void *context, const struct http_request *request,
                     struct http_response *response)
{
    follow_link(&invitation, context, request, response);
}

void reset_page(void *context, const struct http_request *request, struct http_response *response)
{
    follow_link(&reset, context, request, response);
}
