#include "authz/authorize/authorize.h"

#include "authz/authorize/authorization_reply.h"
#include "authz/authorize/connect_step.h"
#include "authz/authorize/consent_page.h"
#include "authz/authorize/device_answer.h"
#include "authz/login/csrf.h"
#include "authz/login/sign_in.h"
#include "core/policy/scope.h"
#include "web/page.h"

/* OpenID Connect Core §3.1.2.6. With prompt=none, sends the error `code` and returns false. */
static bool may_ask(struct page_request *page, const struct authorization *authorization,
                    const char *code)
{
    if (!(authorization->prompt & PROMPT_NONE))
        return true;
    struct oauth_error error = {code, "the user must be asked, which prompt=none forbids", 400};
    authorization_send_error(page, authorization, error);
    return false;
}

/* Each require_ function returns false once it has answered the request. */
static bool require_user(struct page_request *page, const struct authorization *authorization)
{
    if (page->user && (page->signed_in_at_ms > authorization->freshness.signed_in_after_ms ||
                       text_equal(page->user->id, authorization->excused_user_id)))
        return true;
    if (may_ask(page, authorization, "login_required"))
        sign_in_ask(page, authorization_resume_path(page, authorization));
    return false;
}

static bool require_service(struct page_request *page, const struct authorization *authorization)
{
    if (authorization->service)
        return true;
    if (may_ask(page, authorization, "interaction_required"))
        consent_page_ask_service(page, authorization);
    return false;
}

/* Even a loopback client gets an error page, since the user may want to switch accounts. */
static bool require_access(struct page_request *page, const struct authorization *authorization,
                           struct consent *consent)
{
    if (!page_request_store_answered(page, consent_load(page, authorization, consent)))
        return false;
    if (consent->allowed)
        return true;
    struct oauth_error error = access_denied(
        arena_format(page->arena, "this account may not use %s; an administrator can allow it",
                     authorization->service->name));
    error.status = 403;
    page_set_text(page->values, "pending", authorization_seal(page, authorization));
    if (authorization->prompt & PROMPT_NONE)
        authorization_send_error(page, authorization, error);
    else
        authorization_show_error(page, authorization, error);
    return false;
}

/* Answers the request, unless the result is STORE_CONFLICT. */
static enum store_result issue_code(struct page_request *page, const struct consent *consent,
                                    const struct approval *approval)
{
    const char *code = consent_code(page, consent, approval);
    enum store_result result = store_create_code(page->authz->store, page->arena, approval, code);
    if (result == STORE_OK)
        authorization_send_code(page, consent->authorization, code);
    else if (result != STORE_CONFLICT && page_request_store_answered(page, result))
        authorization_show_error(page, consent->authorization,
                                 access_denied("the account or the client has been disabled"));
    return result;
}

/* Ends a request that the user has allowed, by way of the connect page if need be. */
static void grant(struct page_request *page, const struct consent *consent, scope_set granted,
                  const char *withdrawn)
{
    const struct authorization *authorization = consent->authorization;
    struct approval approval = consent_approval(page, consent, granted);
    approval.withdrawn = withdrawn;
    if (connect_step_begin(page, consent, &approval))
        return;
    enum store_result result = authorization->device
                                   ? device_answer_allow(page, authorization, &approval)
                                   : issue_code(page, consent, &approval);
    if (result == STORE_OK) {
        consent_end_refusals(page, consent, granted);
        consent_note_members(page, consent);
    } else if (result == STORE_CONFLICT && !authorization->device) {
        consent_page_send_connected(page, authorization);
    }
}

static void proceed(struct page_request *page, const struct authorization *authorization)
{
    struct consent consent;
    if (!require_user(page, authorization) || !require_service(page, authorization) ||
        !require_access(page, authorization, &consent))
        return;
    const char *withdrawn = NULL;
    scope_set granted = connect_step_answer(page, &consent, &withdrawn);
    if (granted) {
        grant(page, &consent, granted, withdrawn);
        return;
    }
    if (consent_is_remembered(&consent)) {
        struct approval approval =
            consent_approval(page, &consent, consent_limit(&consent, consent.requested));
        approval.remembered = true;
        if (connect_step_begin(page, &consent, &approval) ||
            issue_code(page, &consent, &approval) != STORE_CONFLICT)
            return;
    }
    if (may_ask(page, authorization, "consent_required"))
        consent_page_send(page, 200, &consent, consent_suggested(&consent));
}

void authorize_endpoint(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    struct authorization authorization;
    struct oauth_error error = authorization_read(&page, &authorization);
    if (response->moved)
        return;
    if (error.code)
        authorization_send_error(&page, &authorization, error);
    else
        proceed(&page, &authorization);
}

static bool require_pending(struct page_request *page, struct authorization *authorization)
{
    struct oauth_error error = authorization_unseal(page, authorization);
    if (error.code)
        authorization_show_error(page, authorization, error);
    return !error.code && device_answer_may_ask(page, authorization);
}

void authorize_resume(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    struct authorization authorization;
    if (page_request_begin(&page, context, request, response) &&
        require_pending(&page, &authorization))
        proceed(&page, &authorization);
}

static void allow(struct page_request *page, const struct authorization *authorization)
{
    struct consent consent;
    if (!require_access(page, authorization, &consent))
        return;
    struct strings boxes = form_values(page->arena, &page->form, "scope");
    scope_set ticked = scope_parse(authorization->service, strings_join(page->arena, boxes, " "));
    scope_set granted = consent_limit(&consent, ticked);
    if (!granted) {
        page_set_flag(page->values, "nothing_ticked", true);
        consent_page_send(page, 400, &consent, 0);
        return;
    }
    /* Only a box that the page showed ticked can have been unticked. */
    scope_set before =
        scope_parse(authorization->service, form_value(&page->form, "allowed_before"));
    grant(page, &consent, granted, consent_withdrawn(page, &consent, before, granted));
}

static void deny(struct page_request *page, const struct authorization *authorization)
{
    struct consent consent;
    if (authorization->service && consent_load(page, authorization, &consent) == STORE_OK)
        consent_end_refusals(page, &consent, 0);
    if (authorization->device)
        device_answer_deny(page, authorization);
    else
        authorization_send_denial(page, authorization);
}

/* Choosing a service approves nothing: its consent page follows. */
static void choose_service(struct page_request *page, struct authorization *authorization)
{
    const char *name = form_value(&page->form, "service");
    if (name)
        authorization->service = policy_service_named(page->request->policy, name);
    http_redirect(page->response, arena_format(page->arena, "%s&chosen=1",
                                               authorization_resume_path(page, authorization)));
}

void authorize_decide(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    struct authorization authorization;
    if (!page_request_begin(&page, context, request, response) ||
        !require_pending(&page, &authorization) || !require_user(&page, &authorization))
        return;
    const char *decision = form_value(&page.form, "decision");
    if (!csrf_is_valid(&page, page.user)) {
        struct oauth_error error = {"invalid_request",
                                    "this form was made for another browser or account", 403};
        authorization_show_error(&page, &authorization, error);
    } else if (text_equal(decision, "deny")) {
        deny(&page, &authorization);
    } else if (!authorization.service) {
        choose_service(&page, &authorization);
    } else if (text_equal(decision, "allow")) {
        allow(&page, &authorization);
    } else {
        authorization_show_error(&page, &authorization,
                                 invalid_request("decision must be \"allow\" or \"deny\""));
    }
}
