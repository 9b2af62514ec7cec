#include "authz/login/sign_in.h"

#include "authz/login/csrf.h"
#include "authz/login/passkey.h"
#include "authz/login/password_guess.h"
#include "authz/login/session.h"
#include "core/crypto/password.h"
#include "store/audit/audit.h"
#include "web/page.h"

#include <string.h>

/* Browsers read "//host" and "/\host" as another site, and skip white space to get there. */
static bool is_local_path(const char *path)
{
    if (!path || path[0] != '/' || path[1] == '/')
        return false;
    for (const char *at = path; *at; at++) {
        if (*at <= ' ' || *at > '~' || *at == '\\')
            return false;
    }
    return true;
}

const char *sign_in_next(const struct page_request *page)
{
    const char *next = form_value(&page->form, "next");
    return is_local_path(next) ? next : "/";
}

const char *sign_in_name(const struct page_request *page)
{
    char *name = arena_text(page->arena, slice_trim(slice_of(form_text(&page->form, "username"))));
    for (char *at = name; *at; at++) {
        if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    }
    return name;
}

bool sign_in_takes_password(const struct page_request *page, const struct user *user)
{
    return user->password_hash && !page->request->policy->sso.passwords_off;
}

bool sign_in_require_recent(struct page_request *page, const char *next)
{
    if (session_is_recent(page))
        return true;
    http_redirect(page->response, form_url(page->arena, "/login?again=1", "next", next));
    return false;
}

/* The sealed authorization request that `next` resumes, or NULL. */
static const char *pending_in(const char *next)
{
    static const char prefix[] = "/consent?pending=";
    return slice_starts_with(slice_of(next), prefix) ? next + strlen(prefix) : NULL;
}

static void send_form(struct page_request *page, unsigned status, const char *next)
{
    const struct sso_settings *sso = &page->request->policy->sso;
    enum store_result accounts = store_has_users(page->authz->store);
    if (!page_request_store_answered(page, accounts))
        return;
    page_set_flag(page->values, "no_accounts", accounts == STORE_NOT_FOUND && !sso->admins.count);
    page_set_flag(page->values, "passwords", !sso->passwords_off);
    page_set_text(page->values, "provider", sso->label);
    page_set_text(page->values, "pending", pending_in(next));
    page_set_text(page->values, "next", next);
    csrf_offer(page, NULL);
    if (!sso->passwords_off &&
        store_has_passkeys(page->authz->store, passkey_party(page).id) == STORE_OK)
        passkey_offer_assertion(page, NULL);
    passkey_send_page(page, status, "sign_in.html");
}

void sign_in_ask(struct page_request *page, const char *next)
{
    if (page->claimant) {
        const char *step = page->claimant->has_factor ? "/login/second-factor" : "/account/totp";
        http_redirect(page->response, form_url(page->arena, step, "next", next));
    } else {
        send_form(page, 200, next);
    }
}

void sign_in_ask_after_sso(struct page_request *page, unsigned status, const char *next,
                           const char *problem)
{
    page_set_text(page->values, "sso_problem", problem);
    page_set_flag(page->values, "sso_refused", status == 403);
    send_form(page, status, next);
}

void sign_in_page(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    if (page.user && form_value(&page.form, "again")) {
        page_set_flag(page.values, "again", true);
        page_set_text(page.values, "username", page.user->name);
    }
    if (page.user && !form_value(&page.form, "next"))
        http_redirect(response, "/");
    else
        sign_in_ask(&page, sign_in_next(&page));
}

void sign_in_ask_after_passkey(struct page_request *page)
{
    send_form(page, 403, sign_in_next(page));
}

/* `problem` names a message of the template. */
static void ask_again(struct page_request *page, unsigned status, const char *problem)
{
    page_set_flag(page->values, problem, true);
    page_set_text(page->values, "username", sign_in_name(page));
    send_form(page, status, sign_in_next(page));
}

void sign_in_ask_after_stale_form(struct page_request *page)
{
    ask_again(page, 403, "stale");
}

bool sign_in_begin_form(struct page_request *page, void *context,
                        const struct http_request *request, struct http_response *response)
{
    if (!page_request_begin(page, context, request, response))
        return false;
    if (csrf_is_valid(page, NULL))
        return true;
    sign_in_ask_after_stale_form(page);
    return false;
}

/*
 * An unknown name is left out, as it is often a password typed in the wrong box. Attempts that
 * a throttle turns away cost nothing to make, so they get no row that could flood the log.
 */
void sign_in_audit_failure(struct page_request *page, const struct user *user, const char *cause,
                           const char *remark)
{
    struct audit_event event = {
        .event = "signin.failed",
        .user = user ? user->name : NULL,
        .detail = arena_format(page->arena, "%s, from %s%s", cause,
                               address_text(page->arena, &page->request->peer), remark),
    };
    store_audit_later(page->authz->store, &event);
}

/*
 * No throttle holds these attempts back. With no `user`, their rows count as anonymous, and so
 * cannot push others out of the audit log.
 */
void sign_in_refuse_passkey(struct page_request *page, const struct user *user, const char *problem)
{
    const char *whose = user ? arena_format(page->arena, " for %s", user->name) : "";
    sign_in_audit_failure(page, NULL, arena_format(page->arena, "passkey%s: %s", whose, problem),
                          "");
    page_set_text(page->values, "passkey_problem", problem);
}

static void refuse_password(struct page_request *page, const struct user *user, bool is_throttled)
{
    const char *cause = !user ? "unknown name" : user->disabled ? "disabled" : "wrong password";
    sign_in_audit_failure(page, user, cause,
                          is_throttled ? "; further attempts are throttled" : "");
    ask_again(page, 403, "wrong");
}

static void accept_password(struct page_request *page, const struct user *user)
{
    enum store_result result = session_start(page, user, "password");
    if (result == STORE_OK && session_awaits_factor(page, user)) {
        page->claimant = user;
        sign_in_ask(page, sign_in_next(page));
    } else if (result == STORE_OK) {
        http_redirect(page->response, sign_in_next(page));
    } else if (page_request_store_answered(page, result)) {
        refuse_password(page, user, false);
    }
}

/* `user` is NULL for an unknown name. */
static void try_sign_in(struct page_request *page, const char *name, const struct user *user)
{
    struct password_guess guess =
        password_guess_check(page, name, user, form_text(&page->form, "password"));
    if (guess.result == GUESS_RIGHT)
        accept_password(page, user);
    else if (guess.result == GUESS_WRONG)
        refuse_password(page, user, guess.wait_seconds > 0);
    else if (guess.result == GUESS_THROTTLED)
        ask_again(page, 429, "throttled");
}

void sign_in_submit(void *context, const struct http_request *request,
                    struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    if (request->policy->sso.passwords_off) {
        ask_again(&page, 403, "password_refused");
        return;
    }
    if (!csrf_is_valid(&page, NULL)) {
        sign_in_ask_after_stale_form(&page);
        return;
    }
    const char *name = sign_in_name(&page);
    struct user user;
    enum store_result found = store_find_user(page.authz->store, page.arena, name, &user);
    if (page_request_store_answered(&page, found))
        try_sign_in(&page, name, found == STORE_OK ? &user : NULL);
}

void sign_out_submit(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    const struct user *holder = session_holder(&page);
    if (holder && !csrf_require(&page, holder))
        return;
    const char *next = form_value(&page.form, "next") ? sign_in_next(&page) : NULL;
    if (!holder || page_request_store_answered(&page, session_end(&page)))
        http_redirect(response, form_url(page.arena, "/login", "next", next));
}
