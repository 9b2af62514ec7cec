/* The authentication request: OpenID Connect Core §3.1.2.1. */
#include "authz/sso/sso.h"

#include "authz/authorize/authorization.h"
#include "authz/login/csrf.h"
#include "authz/login/sign_in.h"
#include "authz/sso/attempt.h"
#include "authz/sso/claims.h"
#include "authz/sso/provider.h"
#include "core/base/encoding.h"
#include "core/crypto/random.h"
#include "web/page.h"

#include <inttypes.h>
#include <string.h>

/* The sealed request holds a little over 7 KB. */
#define NEXT_BYTES_MAX 8192

/* Unless it is told to ask, the provider would silently send the same account back. */
static bool wants_another_account(const struct page_request *page, struct freshness freshness)
{
    return form_value(&page->form, "refused") ||
           (page->user && page->signed_in_at_ms > freshness.signed_in_after_ms);
}

static void append_freshness(struct buffer *url, const struct page_request *page,
                             const struct provider *provider, struct freshness freshness)
{
    /* Google defines no prompt=login. */
    const char *prompt = text_equal(provider->issuer, CLAIMS_GOOGLE) ? "select_account" : "login";
    bool is_required = freshness.signed_in_after_ms != 0;
    if (is_required)
        form_append_to_url(url, "max_age",
                           arena_format(page->arena, "%" PRId64, freshness.max_age));
    if ((is_required && freshness.max_age == 0) || wants_another_account(page, freshness))
        form_append_to_url(url, "prompt", prompt);
}

static void send_to_provider(struct page_request *page, const struct provider *provider,
                             const char *next)
{
    const struct sso_settings *sso = &page->request->policy->sso;
    const char *state = random_secret(page->arena, "");
    struct freshness freshness = authorization_freshness(page, next);
    struct sso_attempt attempt = {.next = next, .signed_in_after_ms = freshness.signed_in_after_ms};
    if (!page_request_store_answered(page, sso_attempt_begin(page, state, &attempt)))
        return;
    struct digest challenge = digest_of(slice_of(sso_attempt_verifier(page, &attempt)));
    struct buffer url = {0};
    buffer_append_text(&url, provider->authorization_endpoint);
    form_append_to_url(&url, "response_type", "code");
    form_append_to_url(&url, "client_id", sso->client_id);
    form_append_to_url(&url, "redirect_uri", provider_redirect_uri(page));
    form_append_to_url(&url, "scope", sso->scope);
    form_append_to_url(&url, "state", state);
    form_append_to_url(&url, "nonce", sso_attempt_nonce(page, &attempt));
    form_append_to_url(&url, "code_challenge",
                       base64url_text(page->arena, digest_slice(&challenge)));
    form_append_to_url(&url, "code_challenge_method", "S256");
    append_freshness(&url, page, provider, freshness);
    http_redirect(page->response, buffer_text(&url));
    buffer_wipe(&url);
}

/*
 * The provider redirects to the public URL, and the browser would not send it cookies that were set
 * under another loopback name.
 */
static void move_to_public_url(struct page_request *page, const char *next)
{
    const char *url = arena_format(page->arena, "%s/login", page->request->policy->issuer);
    http_redirect(page->response, form_url(page->arena, url, "next", next));
}

static void begin(struct page_request *page, const char *next)
{
    struct provider provider;
    const char *problem = provider_discover(page, &provider);
    if (problem)
        sso_attempt_fail(page, next, 502, NULL,
                         arena_format(page->arena, SSO_PROVIDER_UNUSABLE " (%s)", problem));
    else
        send_to_provider(page, &provider, next);
}

void sso_start(void *context, const struct http_request *request, struct http_response *response)
{
    const struct policy *policy = request->policy;
    struct page_request page;
    if (!page_request_begin(&page, context, request, response))
        return;
    const char *next = sign_in_next(&page);
    if (!policy->sso.issuer)
        page_send_error(request, response, 404, "not_found", "single sign-on is not configured");
    else if (strlen(next) > NEXT_BYTES_MAX)
        page_send_error(request, response, 400, "invalid_request", "next is too long");
    else if (!csrf_is_valid(&page, NULL))
        sign_in_ask_after_sso(&page, 403, next, "the form had expired, or cookies are blocked");
    else if (policy->sso.problem)
        sso_attempt_fail(&page, next, 503, NULL,
                         "it is not fully set up on this server (the server's log says why)");
    else if (!text_equal(request->base_url, policy->issuer))
        move_to_public_url(&page, next);
    else if (!http_move_to_lane(request, response, LANE_OUTBOUND))
        begin(&page, next);
}
