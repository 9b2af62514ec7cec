#include "authz/authorize/authorization.h"

#include "authz/authorize/pkce.h"
#include "authz/authorize/pushed_request.h"
#include "authz/requested_service.h"
#include "core/base/encoding.h"
#include "core/crypto/random.h"

#include <string.h>

/* The state and the sealed request travel in URLs, whose length servers and proxies limit. */
#define STATE_BYTES 4096
#define SEALED_BYTES 7168

#define PENDING_SECONDS 3600

struct oauth_error authorization_set_redirect(struct arena *arena,
                                              struct authorization *authorization, const char *uri)
{
    struct strings registered = authorization->client.redirect_uris;
    if (registered.count == 0)
        return unauthorized_client("this client has no redirect URI, so it cannot act for a user");
    /* OAuth 2.1 §4.1.1: optional if only one is registered. */
    if (!uri && registered.count > 1)
        return invalid_request("redirect_uri is missing, and the client has more than one");
    if (!uri)
        uri = registered.items[0];
    if (!redirect_uri_is_registered(arena, registered, uri))
        return invalid_request(
            arena_format(arena, "redirect_uri \"%.200s\" is not registered for this client", uri));
    authorization->redirect_uri = uri;
    authorization->target = redirect_uri_inspect(arena, uri);
    return OAUTH_OK;
}

static struct oauth_error repeated(struct arena *arena, const char *name)
{
    return invalid_request(arena_format(arena, "%.60s was sent more than once", name));
}

/* OAuth 2.1 §4.1.2.1. Until client_id and redirect_uri are valid, an error cannot be redirected. */
static struct oauth_error read_client(struct page_request *page,
                                      struct authorization *authorization)
{
    const struct form *query = &page->form;
    if (form_values(page->arena, query, "client_id").count > 1)
        return repeated(page->arena, "client_id");
    if (form_values(page->arena, query, "redirect_uri").count > 1)
        return repeated(page->arena, "redirect_uri");
    const char *client_id = form_value(query, "client_id");
    if (!client_id)
        return invalid_request("client_id is missing");
    struct client client;
    struct oauth_error error =
        client_resolve(page->authz, page->request, page->response, client_id, &client);
    if (error.code || page->response->moved)
        return error;
    authorization->client = client;
    return authorization_set_redirect(page->arena, authorization,
                                      form_value(query, "redirect_uri"));
}

static struct oauth_error read_state(const struct page_request *page,
                                     struct authorization *authorization)
{
    const char *state = form_value(&page->form, "state");
    struct buffer encoded = {.limit = STATE_BYTES};
    percent_encode(&encoded, slice_of(state));
    bool too_long = encoded.overflowed;
    buffer_free(&encoded);
    if (too_long)
        return invalid_request(
            arena_format(page->arena, "state is longer than %d bytes", STATE_BYTES));
    authorization->state = state;
    return OAUTH_OK;
}

static struct oauth_error read_protocol_parameters(const struct page_request *page,
                                                   struct authorization *authorization)
{
    static const char *const repeatable[] = {"resource", NULL};
    const struct form *query = &page->form;
    const char *twice = form_repeated(query, repeatable);
    const char *type = form_value(query, "response_type");
    const char *mode = form_value(query, "response_mode");
    if (twice)
        return repeated(page->arena, twice);
    if (!type)
        return invalid_request("response_type is missing");
    if (!text_equal(type, "code"))
        return unsupported_response_type("response_type must be \"code\"");
    if (mode && !text_equal(mode, "query"))
        return invalid_request("response_mode must be \"query\"");
    authorization->challenge = form_value(query, "code_challenge");
    return pkce_check_challenge(authorization->challenge,
                                form_value(query, "code_challenge_method"));
}

/* RFC 9126 §6. */
static struct oauth_error check_pushing(const struct page_request *page,
                                        struct authorization *authorization)
{
    (void)page;
    if (authorization->client.always_pushes && !authorization->is_pushed)
        return invalid_request("this client must push its request to /par first");
    return OAUTH_OK;
}

/* RFC 9449 §10 and §10.1. A pushed request may have named its key by a proof already. */
static struct oauth_error read_dpop_jkt(const struct page_request *page,
                                        struct authorization *authorization)
{
    const char *jkt = form_value(&page->form, "dpop_jkt");
    if (!jkt)
        return OAUTH_OK;
    struct buffer hash = {0};
    bool is_hash = base64url_decode(&hash, slice_of(jkt)) && hash.length == sizeof(struct digest);
    buffer_free(&hash);
    if (!is_hash)
        return invalid_request("dpop_jkt must be a key's SHA-256 thumbprint, in base64url");
    if (authorization->dpop_jkt && !text_equal(jkt, authorization->dpop_jkt))
        return invalid_request("dpop_jkt is not the thumbprint of the DPoP proof's key");
    authorization->dpop_jkt = jkt;
    return OAUTH_OK;
}

static struct oauth_error read_resource_and_scope(const struct page_request *page,
                                                  struct authorization *authorization)
{
    authorization->scope = form_value(&page->form, "scope");
    return requested_service(page->arena, page->request->policy,
                             form_values(page->arena, &page->form, "resource"),
                             authorization->scope, &authorization->service);
}

/* OpenID Connect Core §3.1.2.1. The consent page is also where another account is selected. */
static struct oauth_error read_prompt(const struct page_request *page,
                                      struct authorization *authorization)
{
    struct strings words = strings_split(page->arena, form_value(&page->form, "prompt"));
    if (strings_contain(words, "none") && words.count > 1)
        return invalid_request("prompt=none cannot be combined with another value");
    if (strings_contain(words, "none"))
        authorization->prompt |= PROMPT_NONE;
    if (strings_contain(words, "consent") || strings_contain(words, "select_account"))
        authorization->prompt |= PROMPT_CONSENT;

    const char *max_age = form_value(&page->form, "max_age");
    int64_t seconds = INT64_MAX;
    if (max_age && !slice_to_integer(slice_of(max_age), &seconds))
        return invalid_request("max_age must be a number of seconds");
    if (strings_contain(words, "login"))
        seconds = 0;
    int64_t now_ms = clock_milliseconds(page->authz->clock);
    if (seconds < now_ms / 1000)
        authorization->freshness = (struct freshness){now_ms - seconds * 1000, seconds};
    return OAUTH_OK;
}

static struct oauth_error check_size(const struct page_request *page,
                                     const struct authorization *authorization)
{
    if (strlen(authorization_seal(page, authorization)) > SEALED_BYTES)
        return invalid_request("scope, state and redirect_uri are too long together");
    return OAUTH_OK;
}

static struct authorization authorization_new(const struct page_request *page)
{
    return (struct authorization){
        .id = random_id(page->arena, ""),
        .expires_at = clock_seconds(page->authz->clock) + PENDING_SECONDS,
    };
}

/* All that follows the client and its redirect URI. */
static struct oauth_error read_parameters(const struct page_request *page,
                                          struct authorization *authorization)
{
    /* The state comes first, since every error carries it back. */
    static struct oauth_error (*const steps[])(const struct page_request *,
                                               struct authorization *) = {
        read_state,    check_pushing,           read_protocol_parameters,
        read_dpop_jkt, read_resource_and_scope, read_prompt,
    };
    struct oauth_error error = OAUTH_OK;
    for (size_t i = 0; i < COUNT_OF(steps) && !error.code; i++)
        error = steps[i](page, authorization);
    return error.code ? error : check_size(page, authorization);
}

struct oauth_error authorization_read(struct page_request *page,
                                      struct authorization *authorization)
{
    if (form_values(page->arena, &page->form, "request_uri").count > 0)
        return pushed_request_open(page, authorization);
    *authorization = authorization_new(page);
    struct oauth_error error = read_client(page, authorization);
    return error.code || page->response->moved ? error : read_parameters(page, authorization);
}

struct oauth_error authorization_read_pushed(struct page_request *page, const struct client *client,
                                             const char *dpop_jkt,
                                             struct authorization *authorization)
{
    *authorization = authorization_new(page);
    authorization->client = *client;
    authorization->dpop_jkt = dpop_jkt;
    authorization->is_pushed = true;
    struct oauth_error error = authorization_set_redirect(page->arena, authorization,
                                                          form_value(&page->form, "redirect_uri"));
    return error.code ? error : read_parameters(page, authorization);
}
