/*
 * RFC 8628 §3.3. A user code is looked up only for someone who has signed in, so every guess counts
 * against an account, however many addresses it comes from. A link only fills the field in.
 */
#include "authz/authorize/authorization.h"
#include "authz/device/device.h"
#include "authz/device/user_code.h"
#include "authz/login/cookie.h"
#include "authz/login/csrf.h"
#include "authz/login/sign_in.h"
#include "store/audit/audit.h"
#include "store/oauth/devices.h"
#include "web/page.h"

#define PURPOSE "entered user code"

/* `problem` names a message of the template, or is NULL. */
static void ask(struct page_request *page, unsigned status, const char *problem, const char *typed)
{
    if (problem)
        page_set_flag(page->values, problem, true);
    page_set_text(page->values, "user_code", text_visible(page->arena, typed, 40));
    csrf_offer(page, NULL);
    page_send(page->response, status, "device.html", page->values);
}

static void ask_to_wait(struct page_request *page, int64_t seconds, const char *typed)
{
    page_request_set_wait(page, seconds);
    ask(page, 429, "throttled", typed);
}

static void refuse_unknown(struct page_request *page, const char *typed)
{
    struct audit_event event = {
        .event = "device.refused",
        .user = page->user->name,
        .detail = arena_format(page->arena, "wrong or expired user code, from %s",
                               address_text(page->arena, &page->request->peer)),
    };
    store_audit_later(page->authz->store, &event);
    ask(page, 400, "unknown", typed);
}

static void go_to_consent(struct page_request *page, const struct device_request *device,
                          const char *code)
{
    struct authorization authorization = {
        .id = device->id,
        .user_code = code,
        .entered_by = page->user->id,
        .scope = device->scope,
        .service = policy_service_named(page->request->policy, device->service),
        .prompt = PROMPT_CONSENT,
        .expires_at = device->expires_at,
    };
    const struct service *service = authorization.service;
    struct oauth_error error =
        client_find(page->authz, page->request, device->client_id, &authorization.client);
    if (!error.code && device->service &&
        !(service && text_equal(service->binding, device->binding)))
        error = invalid_target("the service has changed since this request was made");
    if (error.code)
        page_send_error(page->request, page->response, error.status == 503 ? 503 : 400, error.code,
                        error.description);
    else
        http_redirect(page->response, authorization_resume_path(page, &authorization));
}

static struct slice browser_of(const struct page_request *page)
{
    return slice_of(cookie_get_first(page, COOKIE_BROWSER));
}

/* The code comes back sealed for this browser, so that it need not be sent a second time. */
static void sign_in_first(struct page_request *page, const char *code)
{
    const char *sealed =
        seal(page->authz->sealer, page->arena, PURPOSE, browser_of(page), slice_of(code));
    sign_in_ask(page, arena_format(page->arena, "/device?entered=%s", sealed));
}

static void enter(struct page_request *page, const char *typed)
{
    const char *code = user_code_read(page->arena, typed);
    if (!page->user) {
        if (code)
            sign_in_first(page, code);
        else
            ask(page, 400, "unknown", typed);
        return;
    }
    struct user_code_entry entry = {
        .user_id = page->user->id,
        .mac = user_code_mac(page->authz->sealer, code ? code : ""),
    };
    enum store_result result = store_enter_user_code(page->authz->store, page->arena, &entry);
    if (result == STORE_CONFLICT)
        ask_to_wait(page, entry.wait_seconds, typed);
    else if (result == STORE_OK && entry.request.answered_by &&
             !text_equal(entry.request.answered_by, page->user->id))
        ask(page, 400, "answered", typed);
    else if (result == STORE_OK)
        go_to_consent(page, &entry.request, code);
    else if (page_request_store_answered(page, result))
        refuse_unknown(page, typed);
}

void device_page(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    struct slice entered = unseal(page.authz->sealer, page.arena, PURPOSE, browser_of(&page),
                                  slice_of(form_value(&page.form, "entered")));
    if (entered.data) {
        enter(&page, entered.data);
        return;
    }
    const char *linked = user_code_read(page.arena, form_value(&page.form, "user_code"));
    ask(&page, 200, linked ? "linked" : NULL, linked);
}

void device_submit(void *context, const struct http_request *request,
                   struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    const char *typed = form_value(&page.form, "user_code");
    if (csrf_is_valid(&page, NULL))
        enter(&page, typed);
    else
        ask(&page, 403, "stale", typed);
}
