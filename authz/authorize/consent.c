#include "authz/authorize/consent.h"

#include "authz/authorize/pushed_request.h"
#include "authz/client/known_clients.h"
#include "core/base/encoding.h"
#include "core/crypto/random.h"
#include "core/policy/scope.h"
#include "store/oauth/offers.h"

#include <assert.h>

/* How long a refused call counts as the reason for a new request. */
#define REFUSAL_SECONDS 600

#define CODE_PREFIX "postern_code_"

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
        .dpop_jkt = authorization->dpop_jkt,
        .pushed = pushed_request_use(page, authorization),
        .pending_limit = page->request->policy->limits.pending_logins,
    };
}

const char *consent_code(const struct page_request *page, const struct consent *consent,
                         const struct approval *approval)
{
    const char *id = consent->authorization->id;
    if (approval->remembered)
        return random_secret(page->arena, CODE_PREFIX);
    const char *answer =
        arena_format(page->arena, "%s %s %s", id, approval->user_id, approval->scope);
    struct digest mac = sealer_mac(page->authz->sealer, "authorization code", slice_of(answer));
    return arena_format(page->arena, CODE_PREFIX "%s",
                        base64url_text(page->arena, digest_slice(&mac)));
}

scope_set consent_limit(const struct consent *consent, scope_set scopes)
{
    scope_set chosen = scopes & consent->allowed;
    return scope_with_implied(consent->authorization->service, chosen) & consent->allowed;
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

/*
 * Some apps register anew for each login, and then only their name and their redirect URI connect
 * the registrations. An impostor can copy both. So a match does no more than tick a box, which the
 * impostor could have ticked by asking: no grant and no remembered consent is ever carried over.
 */
static bool is_new_registration_of(struct arena *arena, const struct consent *consent,
                                   const struct refusal *refusal)
{
    const struct authorization *authorization = consent->authorization;
    return authorization->client.kind == CLIENT_DYNAMIC && !consent->earlier &&
           authorization->redirect_uri &&
           text_equal(refusal->client_kind, client_kind_name(CLIENT_DYNAMIC)) &&
           text_equal(refusal->client_name, authorization->client.name) && refusal->redirect_uri &&
           redirect_uri_is_registered(arena, (struct strings){&refusal->redirect_uri, 1},
                                      authorization->redirect_uri);
}

/* What the refused call lacked, if it was this app's call to this service. */
static scope_set scopes_lacked(const struct page_request *page, const struct consent *consent,
                               const struct refusal *refusal)
{
    const struct authorization *authorization = consent->authorization;
    bool is_same_app = text_equal(refusal->client_id, authorization->client.id) ||
                       is_new_registration_of(page->arena, consent, refusal);
    if (!is_same_app || !text_equal(refusal->binding, authorization->service->binding))
        return 0;
    return scope_parse(authorization->service, refusal->scope) & consent->allowed;
}

static bool is_recent(const struct page_request *page, const struct refusal *refusal)
{
    return clock_seconds(page->authz->clock) - refusal->at < REFUSAL_SECONDS;
}

static enum store_result load_refusals(const struct page_request *page, struct consent *consent)
{
    struct refusal *first = NULL;
    enum store_result result =
        store_list_refusals(page->authz->store, page->arena, page->user->id, &first);
    consent->refusals = first;
    for (const struct refusal *refusal = first; refusal; refusal = refusal->next) {
        scope_set lacked = is_recent(page, refusal) ? scopes_lacked(page, consent, refusal) : 0;
        if (lacked && !consent->latest_refusal)
            consent->latest_refusal = refusal;
        consent->refused |= lacked;
    }
    return result;
}

void consent_end_refusals(const struct page_request *page, const struct consent *consent,
                          scope_set granted)
{
    for (const struct refusal *refusal = consent->refusals; refusal; refusal = refusal->next) {
        scope_set lacked = scopes_lacked(page, consent, refusal);
        if (lacked && (is_recent(page, refusal) || scope_covers(granted, lacked)))
            store_forget_refusal_later(page->authz->store, refusal);
    }
}

/*
 * A client that copies scopes_supported from the server metadata has made no choice. With only one
 * service, such a request looks like a step-up, and only the client's name can tell them apart.
 */
static bool asks_for_all(const struct policy *policy, const struct authorization *authorization)
{
    size_t count = 0;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        if (service->members)
            continue;
        count++;
        uint64_t named = (uint64_t)scope_parse(service, authorization->scope);
        if ((size_t)__builtin_popcountll(named) < service->scope_count)
            return false;
    }
    return count > 1 || (known_client_habits(authorization->client.name) & HABIT_ASKS_FOR_ALL);
}

/* Reads `earlier`, so that a client that cannot ask for a scope does not lose it in a new login. */
static void read_request(const struct page_request *page, struct consent *consent)
{
    const struct authorization *authorization = consent->authorization;
    const struct service *service = authorization->service;
    scope_set named = scope_parse(service, authorization->scope);
    consent->requested = scope_with_implied(service, named ? named : service->initial_scopes);
    if (asks_for_all(page->request->policy, authorization)) {
        consent->requested =
            scope_with_implied(service, service->initial_scopes | consent->earlier);
        consent->declined = named & ~consent->requested;
    }
    if (known_client_habits(authorization->client.name) & HABIT_NO_STEP_UP)
        consent->foreseen =
            (consent->earlier ? consent->earlier : scope_writes(service)) & ~consent->requested;
}

enum store_result consent_load(const struct page_request *page,
                               const struct authorization *authorization, struct consent *consent)
{
    assert(page->user && authorization->service);
    const struct service *service = authorization->service;
    *consent = (struct consent){
        .authorization = authorization,
        .allowed = page_request_allowed_scopes(page, service),
    };
    enum store_result result = load_earlier(page, consent);
    read_request(page, consent);
    if (!store_is_unavailable(result))
        result = load_refusals(page, consent);
    return store_is_unavailable(result) ? result : STORE_OK;
}

/*
 * After a 403, some clients ask for their first scopes all over again. The refused call then shows
 * which scopes they need. Their earlier scopes are suggested too, so that they lose none.
 */
scope_set consent_suggested(const struct consent *consent)
{
    scope_set step_up = consent->refused ? consent->refused | consent->earlier : 0;
    return consent_limit(consent, consent->requested | consent->foreseen | step_up);
}

bool consent_is_remembered(const struct consent *consent)
{
    scope_set wanted = consent_limit(consent, consent->requested);
    return wanted && (wanted & ~consent->remembered) == 0 && !consent->refused &&
           !(consent->authorization->prompt & PROMPT_CONSENT) &&
           !consent->authorization->excused_user_id;
}

/* Any scope that was left to a member would imply its read scope again. */
const char *consent_withdrawn(const struct page_request *page, const struct consent *consent,
                              scope_set before, scope_set granted)
{
    const struct service *service = consent->authorization->service;
    scope_set unticked = before & ~granted;
    scope_set members = scope_of_members(service, unticked & scope_reads(service));
    return scope_names(page->arena, service, unticked | members);
}

void consent_note_members(const struct page_request *page, const struct consent *consent)
{
    const struct service *service = consent->authorization->service;
    if (!service->members)
        return;
    const struct offer offer = {page->user->id, consent->authorization->client.id, service->name};
    store_note_offer_later(
        page->authz->store, &offer,
        scope_names(page->arena, service, consent->allowed & scope_reads(service)));
}
