#include "authz/sso/attempt.h"

#include "authz/login/cookie.h"
#include "authz/login/sign_in.h"
#include "core/base/encoding.h"
#include "store/audit/audit.h"

#include <assert.h>
#include <string.h>

#define ATTEMPT_SECONDS 900

/* With the lengths in it, no two sets of values give the same text. */
static struct digest attempt_hash(const struct page_request *page, const char *browser,
                                  const char *state)
{
    const struct sso_settings *sso = &page->request->policy->sso;
    return digest_of(slice_of(arena_format(page->arena, "%s %zu:%s %zu:%s %s", sso->issuer,
                                           strlen(sso->client_id), sso->client_id, strlen(browser),
                                           browser, state)));
}

enum store_result sso_attempt_begin(const struct page_request *page, const char *state,
                                    struct sso_attempt *attempt)
{
    const char *browser = cookie_get_first(page, COOKIE_BROWSER);
    assert(browser);
    attempt->hash = attempt_hash(page, browser, state);
    return store_begin_sso_attempt(page->authz->store, attempt,
                                   address_network(page->arena, &page->request->peer),
                                   ATTEMPT_SECONDS);
}

enum store_result sso_attempt_find(const struct page_request *page, struct sso_attempt *attempt)
{
    const char *state = form_value(&page->form, "state");
    struct strings held = cookie_get_all(page, COOKIE_BROWSER);
    enum store_result result = STORE_NOT_FOUND;
    for (size_t i = 0; state && i < held.count && result == STORE_NOT_FOUND; i++) {
        attempt->hash = attempt_hash(page, held.items[i], state);
        result = store_find_sso_attempt(page->authz->store, page->arena, attempt);
    }
    return result;
}

static const char *derive(const struct page_request *page, const struct sso_attempt *attempt,
                          const char *purpose)
{
    struct digest mac = sealer_mac(page->authz->sealer, purpose, digest_slice(&attempt->hash));
    return base64url_text(page->arena, digest_slice(&mac));
}

const char *sso_attempt_nonce(const struct page_request *page, const struct sso_attempt *attempt)
{
    return derive(page, attempt, "sso nonce");
}

const char *sso_attempt_verifier(const struct page_request *page, const struct sso_attempt *attempt)
{
    return derive(page, attempt, "sso verifier");
}

void sso_attempt_fail(struct page_request *page, const char *next, unsigned status,
                      const char *user, const char *problem)
{
    struct audit_event event = {
        .event = "signin.failed",
        .user = user,
        .detail = arena_format(page->arena, "single sign-on from %s: %s",
                               address_text(page->arena, &page->request->peer), problem),
    };
    store_audit_later(page->authz->store, &event);
    sign_in_ask_after_sso(page, status, next, problem);
}
