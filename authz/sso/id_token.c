#include "authz/sso/id_token.h"

#include "authz/sso/claims.h"
#include "core/crypto/foreign_jwt.h"

/* The nonce is what makes a token fresh, so the provider may choose any lifetime. */
#define LONGEST_LIFE_SECONDS (INT64_C(10) * 366 * 24 * 3600)

/* How far the provider's clock may lag behind ours. */
#define CLOCK_LEEWAY_MS 30000

/* Google documents its issuer both with and without "https://". */
static const char *expected_issuer(const struct provider *provider, const struct foreign_jwt *jwt)
{
    const char *bare = "accounts.google.com";
    bool is_bare = text_equal(provider->issuer, CLAIMS_GOOGLE) &&
                   text_equal(foreign_jwt_text(jwt, "iss"), bare);
    return is_bare ? bare : provider->issuer;
}

static const char *refusal(const struct page_request *page, const char *problem)
{
    return arena_format(page->arena, "the ID token was refused: %s", problem);
}

/*
 * Core §10.1.1: a key that we lack means that the provider has rotated its keys. The token came
 * from the provider itself, so no browser can force these fetches.
 */
static const char *check_signed(const struct page_request *page, const struct provider *provider,
                                const struct foreign_jwt *jwt)
{
    struct foreign_expectation expected = {
        .issuer = expected_issuer(provider, jwt),
        .audiences = {&page->request->policy->sso.client_id, 1},
        .now = clock_seconds(page->authz->clock),
        .longest_life = LONGEST_LIFE_SECONDS,
        /* Core §3.1.3.7: with azp, the token was issued to us, whoever else may read it. */
        .allows_other_audiences =
            text_equal(foreign_jwt_text(jwt, "azp"), page->request->policy->sso.client_id),
    };
    const json_t *keys = provider_cached_keys(page, provider);
    struct foreign_verdict verdict = foreign_jwt_verify(page->arena, jwt, keys, &expected);
    if (verdict.outcome == FOREIGN_UNKNOWN_KEY || verdict.outcome == FOREIGN_BAD_SIGNATURE) {
        const char *problem = provider_fetch_keys(page, provider, &keys);
        if (problem)
            return problem;
        verdict = foreign_jwt_verify(page->arena, jwt, keys, &expected);
    }
    return verdict.outcome == FOREIGN_VERIFIED ? NULL : refusal(page, verdict.problem);
}

static const char *claims_problem(const struct page_request *page, const struct foreign_jwt *jwt,
                                  const struct id_token_expectation *expectation)
{
    if (!secret_equal(foreign_jwt_text(jwt, "nonce"), expectation->nonce))
        return "its nonce is not that of this sign-in";
    if (json_object_get(jwt->claims, "azp") &&
        !text_equal(foreign_jwt_text(jwt, "azp"), page->request->policy->sso.client_id))
        return "its azp names another client";
    if (!claims_is_identifier(foreign_jwt_text(jwt, "sub")))
        return "its sub must have 1 to 255 visible characters";
    if (!json_object_get(jwt->claims, "iat"))
        return "it has no iat";
    return NULL;
}

static int64_t authentication_time_ms(const struct page_request *page,
                                      const struct foreign_jwt *jwt)
{
    int64_t now_ms = clock_milliseconds(page->authz->clock);
    double stated_ms = json_number_value(json_object_get(jwt->claims, "auth_time")) * 1000;
    if (stated_ms <= 0)
        return 0;
    return stated_ms < (double)now_ms ? (int64_t)stated_ms : now_ms;
}

const char *id_token_verify(const struct page_request *page, const struct provider *provider,
                            const char *text, const struct id_token_expectation *expectation,
                            struct id_token *token)
{
    struct foreign_jwt jwt;
    if (!foreign_jwt_parse(page->arena, text, &jwt))
        return refusal(page, "it is not a signed JWT");
    const char *problem = check_signed(page, provider, &jwt);
    if (problem)
        return problem;
    if ((problem = claims_problem(page, &jwt, expectation)))
        return refusal(page, problem);

    int64_t at_ms = authentication_time_ms(page, &jwt);
    int64_t after_ms = expectation->signed_in_after_ms;
    if (at_ms && at_ms <= after_ms) {
        if (at_ms + CLOCK_LEEWAY_MS < after_ms)
            return refusal(page,
                           "the app asked for a recent sign-in, and auth_time shows an older one");
        at_ms = after_ms + 1;
    }
    *token = (struct id_token){jwt.claims, at_ms};
    return NULL;
}
