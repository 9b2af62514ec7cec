#include "authz/connect/connect.h"

#include "authz/connect/needed.h"
#include "authz/connect/upstream_login.h"
#include "authz/login/csrf.h"
#include "authz/login/sign_in.h"
#include "store/vault/values.h"
#include "web/page.h"

#include <string.h>

static const char *next_of(const struct page_request *page)
{
    const char *next = sign_in_next(page);
    return text_equal(next, "/") ? NULL : next;
}

/* The service in the path, if the signed-in user may use it. NULL if the request is answered. */
static const struct service *require_service(struct page_request *page)
{
    const struct http_request *request = page->request;
    const char *name = request->path + strlen(CONNECT_PATH);
    if (!page->user) {
        const char *here =
            connect_url(page->arena, name, form_value(&page->form, "with"), next_of(page));
        http_redirect(page->response, form_url(page->arena, "/login", "next", here));
        return NULL;
    }
    const struct service *service = policy_service_named(request->policy, name);
    scope_set allowed = page_request_allowed_scopes(page, service);
    if (service && !allowed)
        page_send_error(request, page->response, 403, "access_denied",
                        "this account may not use that service; an administrator can allow it");
    else if (!service || !connect_services_of(page->arena, service, allowed).count)
        page_send_error(request, page->response, 404, "not_found",
                        "no service of this name asks for your credentials");
    else
        return service;
    return NULL;
}

void connect_page(void *context, const struct http_request *request, struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    const struct service *service = require_service(&page);
    page_set_flag(page.values, "saved", form_value(&page.form, "saved"));
    if (service)
        connect_page_send(&page, 200, service, next_of(&page), NULL);
}

void connect_finish(struct page_request *page, const struct service *service, const char *next)
{
    const char *url =
        connect_url(page->arena, service->name, form_value(&page->form, "with"), NULL);
    http_redirect(page->response, next ? next : form_url(page->arena, url, "saved", "1"));
}

struct typed_secrets {
    struct connection_value values[SECRETS_MAX];
    size_t count;
};

/* A field that is left empty keeps its stored value. Returns NULL, or what is wrong. */
static const char *read_secrets(const struct page_request *page, const struct service *service,
                                const struct connection_status *status, struct typed_secrets *typed)
{
    const struct connection_settings *settings = &service->backend.connection;
    for (size_t i = 0; i < settings->secret_count; i++) {
        const struct secret_setting *secret = &settings->secrets[i];
        const char *field = arena_format(page->arena, "secret.%s", secret->name);
        struct slice value = slice_of(form_value(&page->form, field));
        if (!value.data && status->has_secret[i])
            continue;
        const char *problem = secret_clean(&value, service->backend.kind == BACKEND_HTTP);
        if (problem)
            return arena_format(page->arena, "nothing was saved: the value of “%s” %s",
                                secret->label ? secret->label : secret->name, problem);
        typed->values[typed->count++] = (struct connection_value){secret->name, value, 0, 0};
    }
    return typed->count ? NULL : "nothing was changed, since no value was entered";
}

static void save_secrets(struct page_request *page, const struct service *service,
                         const struct vault *vault, const char *next)
{
    struct connection_status status;
    if (!page_request_store_answered(
            page, store_connection_status(vault->store, page->user->id, service, &status)))
        return;
    struct typed_secrets typed = {0};
    const char *problem = read_secrets(page, service, &status, &typed);
    if (problem) {
        connect_page_send(page, 400, service, next, problem);
        return;
    }
    struct connection connection = connection_of(page->user->id, service);
    enum store_result result =
        store_connection_put(vault, &connection, typed.values, typed.count, page->user->name);
    if (result == STORE_OK)
        connect_finish(page, service, next);
    else if (page_request_store_answered(page, result))
        connect_page_send(page, 409, service, next, "nothing was saved; try again");
}

void connect_submit(void *context, const struct http_request *request,
                    struct http_response *response)
{
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    const struct service *service = require_service(&page);
    if (!service)
        return;
    const struct connection_settings *settings = &service->backend.connection;
    const char *next = next_of(&page);
    const struct vault *vault = NULL;
    struct error error; /* the page reports it */
    if (!csrf_is_valid(&page, page.user))
        connect_page_send(&page, 403, service, next,
                          "nothing was saved: that form was made for another browser or account");
    else if (service->backend.problem ||
             !(vault = vault_open(page.authz->store, page.arena, request->policy->vault_key_file,
                                  &error)))
        connect_page_send(&page, 503, service, next, NULL);
    else if (settings->oauth.enabled && text_equal(form_value(&page.form, "connect"), "oauth"))
        connect_begin_login(&page, service, vault, next);
    else
        save_secrets(&page, service, vault, next);
}
