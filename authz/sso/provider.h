/*
 * The back channel to the OpenID provider. All of it may block, so it belongs on LANE_OUTBOUND.
 * Each function returns NULL, or what went wrong in words that hold no secret.
 */
#pragma once

#include "authz/login/page_request.h"

/* From the provider's metadata. */
struct provider {
    const char *issuer; /* as the provider spells it */
    const char *authorization_endpoint;
    const char *token_endpoint;
    const char *jwks_uri;
    const char *userinfo_endpoint; /* or NULL */
    bool sends_issuer;             /* RFC 9207 */
    bool wants_secret_in_body;
};

/* These live in the request's arena, and are wiped with it. */
struct provider_tokens {
    const char *id_token;
    const char *access_token; /* or NULL */
};

const char *provider_discover(const struct page_request *page, struct provider *provider);

/* Where the provider sends the browser back to. */
const char *provider_redirect_uri(const struct page_request *page);

const char *provider_redeem(const struct page_request *page, const struct provider *provider,
                            const char *code, const char *verifier, struct provider_tokens *tokens);

/* The JWK Set from the last fetch, or NULL if that is stale. */
const json_t *provider_cached_keys(const struct page_request *page,
                                   const struct provider *provider);
const char *provider_fetch_keys(const struct page_request *page, const struct provider *provider,
                                const json_t **keys);

const char *provider_userinfo(const struct page_request *page, const struct provider *provider,
                              const char *access_token, const json_t **claims);
