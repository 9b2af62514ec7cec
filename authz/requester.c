#include "authz/requester.h"

#include "authz/client/client_authentication.h"
#include "authz/login/cookie.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "authz/refresh_token.h"
#include "store/oauth/access.h"
#include "store/oauth/codes.h"

static const char *by_device(const struct page_request *page)
{
    struct user user;
    bool is_known =
        store_find_user(page->authz->store, page->arena, sign_in_name(page), &user) == STORE_OK &&
        !user.disabled && session_known_device(page, &user);
    return is_known ? user.id : NULL;
}

static const char *by_access_token(const struct page_request *page, const char *token)
{
    struct digest hash = digest_of(slice_of(token));
    struct access access;
    return store_find_access(page->authz->store, page->arena, &hash, &access) == STORE_OK
               ? principal_subject(page->arena, &access.principal)
               : NULL;
}

/* A refresh token is known by its tag, with no look-up. */
static const char *by_token(const struct page_request *page, const char *token)
{
    struct token_hashes hashes = refresh_token_hashes(page->authz->sealer, page->arena, token);
    if (!hashes.family)
        return by_access_token(page, token);
    struct grant grant;
    return store_find_refresh_grant(page->authz->store, page->arena, &hashes, &grant) == STORE_OK
               ? grant.principal.user_id
               : NULL;
}

static const char *by_code(const struct page_request *page, const char *code)
{
    struct digest hash = digest_of(slice_of(code));
    struct stored_code stored;
    return store_find_code(page->authz->store, page->arena, &hash, &stored) == STORE_OK
               ? stored.grant.principal.user_id
               : NULL;
}

static const struct credential_field {
    const char *field;
    const char *(*identify)(const struct page_request *page, const char *value);
} credential_fields[] = {
    {"refresh_token", by_token},
    {"code", by_code},
    {"token", by_token},
};

/* Anyone can register a client with a secret, so only a machine client's secret counts. */
static const char *by_secret(const struct page_request *page)
{
    struct client_request request = {
        .authz = page->authz,
        .http = page->request,
        .arena = page->arena,
        .policy = page->request->policy,
        .form = page->form,
    };
    return client_has_machine_secret(&request) ? request.client.id : NULL;
}

const char *identify_requester(void *context, const struct http_request *request)
{
    struct page_request page = {.authz = context, .request = request, .arena = request->arena};
    if (!http_has_content_type(request, "application/x-www-form-urlencoded") ||
        form_parse(page.arena, request->body, &page.form))
        return session_user_id(&page);
    if (text_equal(request->path, "/login") && cookie_get(&page, COOKIE_DEVICE))
        return by_device(&page);
    if (cookie_get(&page, COOKIE_SESSION))
        return session_user_id(&page);
    for (size_t i = 0; i < COUNT_OF(credential_fields); i++) {
        const char *value = form_value(&page.form, credential_fields[i].field);
        if (value)
            return credential_fields[i].identify(&page, value);
    }
    return by_secret(&page);
}
