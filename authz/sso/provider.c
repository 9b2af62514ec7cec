#include "authz/sso/provider.h"

#include "core/base/json.h"
#include "core/crypto/jwk.h"
#include "core/policy/issuer.h"
#include "store/accounts/sso.h"

/* Many providers forbid caching outright; and a withdrawn key must not be trusted for long. */
#define FRESH_SECONDS_MIN 60
#define FRESH_SECONDS_MAX 3600

/* Some providers never withdraw a key, and list the newest last. The size of a fetch bounds them.
 */
#define KEYS_MAX SIZE_MAX

static const struct sso_settings *settings_of(const struct page_request *page)
{
    return &page->request->policy->sso;
}

static struct fetched fetch_from_provider(const struct page_request *page,
                                          struct fetch_request fetch)
{
    struct outbound_settings outbound = page->request->policy->outbound;
    outbound.ca_file = settings_of(page)->ca_file;
    struct fetched fetched;
    fetch.outbound = &outbound;
    fetch.is_trusted_host = true;
    fetch_gate_send(page->authz->fetches, page->request, &fetch, &fetched);
    return fetched;
}

static const json_t *find_in_cache(const struct page_request *page, const char *kind,
                                   const char *url)
{
    struct sso_document document = {.kind = kind, .url = url};
    if (store_find_sso_document(page->authz->store, page->arena, &document) != STORE_OK)
        return NULL;
    return arena_json(page->arena, json_loads(document.body, JSON_DECODE_INT_AS_REAL, NULL));
}

/* A failure to save is ignored, since it costs only another fetch. */
static void save_to_cache(const struct page_request *page, const char *kind, const char *url,
                          const struct fetched *fetched)
{
    struct sso_document document = {kind, url, fetched->body.data, fetched->fresh_seconds};
    if (document.fresh_seconds < FRESH_SECONDS_MIN)
        document.fresh_seconds = FRESH_SECONDS_MIN;
    if (document.fresh_seconds > FRESH_SECONDS_MAX)
        document.fresh_seconds = FRESH_SECONDS_MAX;
    store_save_sso_document(page->authz->store, &document);
}

static bool is_usable_endpoint(const struct page_request *page, const char *endpoint)
{
    return issuer_may_name(page->arena, settings_of(page)->issuer, endpoint);
}

/* The metadata lists what the provider can do, but it may hold each client to one method. */
static bool wants_secret_in_body(const struct sso_settings *sso, const json_t *metadata)
{
    const json_t *methods = json_object_get(metadata, "token_endpoint_auth_methods_supported");
    if (sso->auth_method != SSO_AUTH_BY_METADATA)
        return sso->auth_method == SSO_AUTH_POST;
    return json_array_has_text(methods, "client_secret_post") &&
           !json_array_has_text(methods, "client_secret_basic");
}

/* Discovery §3 and §4.3. */
static const char *read_metadata(const struct page_request *page, const json_t *metadata,
                                 struct provider *provider)
{
    struct arena *arena = page->arena;
    *provider = (struct provider){
        .issuer = json_member_text(metadata, "issuer"),
        .authorization_endpoint = json_member_text(metadata, "authorization_endpoint"),
        .token_endpoint = json_member_text(metadata, "token_endpoint"),
        .jwks_uri = json_member_text(metadata, "jwks_uri"),
        .userinfo_endpoint = json_member_text(metadata, "userinfo_endpoint"),
        .sends_issuer = json_is_true(
            json_object_get(metadata, "authorization_response_iss_parameter_supported")),
        .wants_secret_in_body = wants_secret_in_body(settings_of(page), metadata),
    };
    if (!issuer_is_same(provider->issuer, settings_of(page)->issuer))
        return arena_format(arena, "it is for the issuer \"%.200s\", not for sso.issuer",
                            http_description(arena, provider->issuer ? provider->issuer : ""));
    if (!is_usable_endpoint(page, provider->authorization_endpoint) ||
        !is_usable_endpoint(page, provider->token_endpoint) ||
        !is_usable_endpoint(page, provider->jwks_uri) ||
        (provider->userinfo_endpoint && !is_usable_endpoint(page, provider->userinfo_endpoint)))
        return "one of its endpoints is missing or is not https";
    return NULL;
}

const char *provider_discover(const struct page_request *page, struct provider *provider)
{
    const char *url = issuer_metadata_url(page->arena, settings_of(page)->issuer);
    const json_t *metadata = find_in_cache(page, "metadata", url);
    if (metadata && !read_metadata(page, metadata, provider))
        return NULL;
    struct fetched fetched = fetch_from_provider(page, (struct fetch_request){.url = url});
    const char *problem =
        fetched.json ? read_metadata(page, fetched.json, provider) : fetched.problem;
    if (problem)
        return arena_format(page->arena, "the provider's metadata cannot be used: %s", problem);
    save_to_cache(page, "metadata", url, &fetched);
    return NULL;
}

const char *provider_redirect_uri(const struct page_request *page)
{
    return arena_format(page->arena, "%s/sso/callback", page->request->policy->issuer);
}

/*
 * Reports only the error code, since a description may quote the request, and with it the secret.
 */
static const char *token_problem(struct arena *arena, const struct fetched *fetched)
{
    const json_t *reply = arena_json(arena, json_loads(fetched->body.data, 0, NULL));
    const char *code = json_member_text(reply, "error");
    bool blames_client = fetched->status == 401 || text_equal(code, "invalid_client") ||
                         text_equal(code, "unauthorized_client");
    return arena_format(
        arena, "the provider did not redeem the code: %.80s%s",
        code ? http_description(arena, code) : fetched->problem,
        blames_client ? "; check sso.clientId, sso.clientSecret and sso.tokenEndpointAuthMethod"
                      : "");
}

/* Core §3.1.3.1. */
const char *provider_redeem(const struct page_request *page, const struct provider *provider,
                            const char *code, const char *verifier, struct provider_tokens *tokens)
{
    const struct sso_settings *sso = settings_of(page);
    bool uses_basic = sso->client_secret && !provider->wants_secret_in_body;
    struct buffer query = {0};
    form_append_to_url(&query, "grant_type", "authorization_code");
    form_append_to_url(&query, "code", code);
    form_append_to_url(&query, "redirect_uri", provider_redirect_uri(page));
    form_append_to_url(&query, "code_verifier", verifier);
    form_append_to_url(&query, "client_id", uses_basic ? NULL : sso->client_id);
    form_append_to_url(&query, "client_secret", uses_basic ? NULL : sso->client_secret);
    struct fetch_request post = {
        .url = provider->token_endpoint,
        .form = arena_text(page->arena, slice_after(buffer_slice(&query), SLICE("?").length)),
        .authorization =
            uses_basic ? fetch_basic_credentials(page->arena, sso->client_id, sso->client_secret)
                       : NULL,
    };
    buffer_wipe(&query);
    struct fetched fetched = fetch_from_provider(page, post);
    if (!fetched.json)
        return token_problem(page->arena, &fetched);
    tokens->id_token = json_member_text(fetched.json, "id_token");
    tokens->access_token = json_member_text(fetched.json, "access_token");
    return tokens->id_token ? NULL : "the provider sent no ID token";
}

const json_t *provider_cached_keys(const struct page_request *page, const struct provider *provider)
{
    json_t *keys = NULL;
    const json_t *given = find_in_cache(page, "keys", provider->jwks_uri);
    return jwk_set_accept(page->arena, given, KEYS_MAX, &keys) ? NULL : keys;
}

const char *provider_fetch_keys(const struct page_request *page, const struct provider *provider,
                                const json_t **keys)
{
    json_t *accepted = NULL;
    struct fetched fetched =
        fetch_from_provider(page, (struct fetch_request){.url = provider->jwks_uri});
    const char *problem = fetched.json
                              ? jwk_set_accept(page->arena, fetched.json, KEYS_MAX, &accepted)
                              : fetched.problem;
    if (problem)
        return arena_format(page->arena, "the provider's key set cannot be used: %s", problem);
    save_to_cache(page, "keys", provider->jwks_uri, &fetched);
    *keys = accepted;
    return NULL;
}

/* Core §5.3.1. */
const char *provider_userinfo(const struct page_request *page, const struct provider *provider,
                              const char *access_token, const json_t **claims)
{
    struct fetch_request get = {
        .url = provider->userinfo_endpoint,
        .authorization = arena_format(page->arena, "Bearer %s", access_token),
    };
    struct fetched fetched = fetch_from_provider(page, get);
    *claims = fetched.json;
    return fetched.json ? NULL
                        : arena_format(page->arena, "the provider's UserInfo cannot be used: %s",
                                       fetched.problem);
}
