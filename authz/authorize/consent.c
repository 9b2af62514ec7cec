#include "authz/authorize/consent.h"

#include "core/policy/scope.h"
#include "store/oauth/step_up.h"

#include <assert.h>

/* How long a refused call counts as the reason for a new request. */
#define REFUSAL_SECONDS 600

struct approval consent_approval(const struct page_request *page, const struct consent *consent,
                                 scope_set scopes)
{
    const struct authorization *authorization = consent->authorization;
    return (struct approval){
        .user_id = page->user->id,
        .client_id = authorization->client.id,
        .service = authorization->service->name,
        .binding = authorization->service->binding,
        .scope = scope_names(page->arena, authorization->service, scopes),
        .redirect_uri = authorization->redirect_uri,
        .challenge = authorization->challenge,
        .pending_limit = page->request->policy->limits.pending_logins,
    };
}

scope_set consent_limit(const struct consent *consent, scope_set scopes)
{
    scope_set chosen = scopes & consent->allowed;
    return chosen ? scope_with_implied(chosen) & consent->allowed : 0;
}

/* Only an https address shows that a later request comes from the same app (RFC 8252 §8.6). */
static enum store_result load_earlier(const struct page_request *page, struct consent *consent)
{
    const struct authorization *authorization = consent->authorization;
    struct approval approval = consent_approval(page, consent, 0);
    struct past_consent past;
    enum store_result result =
        store_find_consent(page->authz->store, page->arena, &approval, &past);
    if (result != STORE_OK)
        return result;
    consent->earlier = consent_limit(consent, scope_parse(authorization->service, past.scope));
    if (authorization->target.kind == REDIRECT_HTTPS)
        consent->remembered =
            consent_limit(consent, scope_parse(authorization->service, past.scope_for_uri));
    return STORE_OK;
}

static enum store_result load_refusal(const struct page_request *page, struct consent *consent)
{
    const struct service *service = consent->authorization->service;
    struct refusal refusal = {
        .user_id = page->user->id,
        .client_id = consent->authorization->client.id,
        .service = service->name,
    };
    enum store_result result = store_find_refusal(page->authz->store, page->arena, &refusal);
    if (result == STORE_OK && clock_seconds(page->authz->clock) - refusal.at < REFUSAL_SECONDS) {
        consent->refused = scope_parse(service, refusal.scope) & consent->allowed;
        consent->refused_call = refusal.what;
    }
    return result;
}

enum store_result consent_load(const struct page_request *page,
                               const struct authorization *authorization, struct consent *consent)
{
    assert(page->user && authorization->service);
    const struct service *service = authorization->service;
    struct principal principal = user_principal(page->user, authorization->client.id);
    scope_set named = scope_parse(service, authorization->scope);
    *consent = (struct consent){
        .authorization = authorization,
        .allowed = service_scopes_allowed(service, &principal),
        .requested = scope_with_implied(named ? named : service->initial_scopes),
    };
    enum store_result result = load_earlier(page, consent);
    if (!store_is_unavailable(result))
        result = load_refusal(page, consent);
    return store_is_unavailable(result) ? result : STORE_OK;
}

/*
 * After a 403, some clients ask for their first scopes all over again. The refused call then shows
 * which scopes they need. Their earlier scopes are suggested too, so that they lose none.
 */
scope_set consent_suggested(const struct consent *consent)
{
    scope_set step_up = consent->refused ? consent->refused | consent->earlier : 0;
    return consent_limit(consent, consent->requested | step_up);
}

bool consent_is_remembered(const struct consent *consent)
{
    scope_set wanted = consent_limit(consent, consent->requested);
    return wanted && (wanted & ~consent->remembered) == 0 && !consent->refused &&
           !(consent->authorization->prompt & PROMPT_CONSENT);
}
