#include "authz/authorize/authorization_reply.h"

#include "store/audit/audit.h"
#include "web/page.h"

/* Carries `code` or `error`. RFC 9207: errors name their issuer too. */
static const char *response_url(const struct page_request *page,
                                const struct authorization *authorization, const char *code,
                                struct oauth_error error)
{
    const struct policy *policy = page->request->policy;
    struct buffer url = {0};
    buffer_append_text(&url, authorization->redirect_uri);
    form_append_to_url(&url, "code", code);
    form_append_to_url(&url, "error", error.code);
    if (error.code)
        form_append_to_url(&url, "error_description",
                           http_description(page->arena, error.description));
    form_append_to_url(&url, "state", authorization->state);
    form_append_to_url(&url, "iss", policy->iss_parameter ? policy->issuer : NULL);
    const char *text = arena_text(page->arena, buffer_slice(&url));
    buffer_wipe(&url);
    return text;
}

static void audit(const struct page_request *page, const struct authorization *authorization,
                  const char *event, struct oauth_error error)
{
    struct audit_event row = {
        .event = event,
        .user = page->user ? page->user->name : NULL,
        .client_id = authorization->client.id,
        .service = authorization->service ? authorization->service->name : NULL,
        .detail = arena_format(page->arena, "%s: %s", error.code,
                               http_description(page->arena, error.description)),
    };
    store_audit_later(page->authz->store, &row);
}

void authorization_send_code(struct page_request *page, const struct authorization *authorization,
                             const char *code)
{
    http_redirect(page->response, response_url(page, authorization, code, OAUTH_OK));
}

void authorization_send_denial(struct page_request *page, const struct authorization *authorization)
{
    struct oauth_error error = access_denied("the user denied the request");
    audit(page, authorization, "consent.denied", error);
    http_redirect(page->response, response_url(page, authorization, NULL, error));
}

void authorization_show_error(struct page_request *page, const struct authorization *authorization,
                              struct oauth_error error)
{
    audit(page, authorization, "authorization.refused", error);
    if (authorization->redirect_uri) {
        page_set_text(page->values, "back_url", response_url(page, authorization, NULL, error));
        page_set_text(page->values, "back_host", authorization->target.host);
    }
    page_set_text(page->values, "title", "The app cannot be connected");
    if (error.status == 503)
        http_add_header(page->response, "Retry-After", "5");
    /* 401 belongs to HTTP authentication, which no page uses. */
    page_send_error_with(page->response, error.status == 401 ? 400 : error.status, error.code,
                         error.description, page->values);
}

/*
 * RFC 9700 §4.11.2. Anyone may register any site, so redirecting there before the user has acted
 * would make this server an open redirector.
 */
static bool may_redirect_unasked(const struct authorization *authorization)
{
    return authorization->redirect_uri && (authorization->target.kind == REDIRECT_LOOPBACK ||
                                           authorization->client.kind == CLIENT_PREREGISTERED);
}

void authorization_send_error(struct page_request *page, const struct authorization *authorization,
                              struct oauth_error error)
{
    if (!may_redirect_unasked(authorization)) {
        authorization_show_error(page, authorization, error);
        return;
    }
    audit(page, authorization, "authorization.refused", error);
    http_note_problem(page->response, error.code, error.description);
    http_redirect(page->response, response_url(page, authorization, NULL, error));
}
