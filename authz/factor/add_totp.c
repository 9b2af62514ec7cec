/* Setting up an authenticator app. Nothing is stored before the app has given a right code. */
#include "authz/factor/codes.h"
#include "authz/factor/enrolment.h"
#include "authz/factor/handlers.h"
#include "authz/login/cookie.h"
#include "core/base/encoding.h"
#include "core/crypto/totp.h"
#include "web/page.h"
#include "web/qr_code.h"

/*
 * The secret is a MAC of the session's cookie, so it stays the same when a phone reloads the page
 * on the way back from the app. Adding a factor replaces the cookie, so no secret is offered twice.
 */
static struct slice offered_secret(const struct page_request *page)
{
    struct digest mac =
        sealer_mac(page->authz->sealer, "totp secret", slice_of(cookie_get(page, COOKIE_SESSION)));
    return arena_slice(page->arena, slice_first(digest_slice(&mac), TOTP_SECRET_BYTES));
}

static const char *key_uri(const struct enrolment *enrolment, const char *secret)
{
    const struct page_request *page = &enrolment->page;
    struct buffer account = {0};
    percent_encode(&account, slice_of(arena_format(page->arena, "%s@%s", enrolment->user->name,
                                                   page->request->policy->public_url.host)));
    const char *uri =
        arena_format(page->arena, "otpauth://totp/postern:%s?secret=%s&issuer=postern",
                     buffer_text(&account), secret);
    buffer_free(&account);
    return uri;
}

static void send_form(struct enrolment *enrolment, unsigned status)
{
    struct page_request *page = &enrolment->page;
    const char *secret = totp_secret_text(page->arena, offered_secret(page));
    const char *uri = key_uri(enrolment, secret);
    page_set_text(page->values, "secret", secret);
    page_set_text(page->values, "uri", uri);
    qr_code_set(page->arena, page->values, uri);
    for (const struct factor *factor = enrolment->held.first; factor; factor = factor->next)
        if (factor->kind == FACTOR_TOTP)
            page_set_flag(page->values, "has_totp", true);
    page_send(page->response, status, "add_totp.html", page->values);
}

void add_totp_page(void *context, const struct http_request *request,
                   struct http_response *response)
{
    struct enrolment enrolment;
    if (enrolment_begin(&enrolment, context, request, response))
        send_form(&enrolment, 200);
}

void add_totp_submit(void *context, const struct http_request *request,
                     struct http_response *response)
{
    struct enrolment enrolment;
    if (!enrolment_begin(&enrolment, context, request, response))
        return;
    struct page_request *page = &enrolment.page;
    struct slice secret = offered_secret(page);
    struct factor totp = {
        .kind = FACTOR_TOTP,
        .key = codes_seal_secret(page, enrolment.user, secret),
        .counter = totp_match(secret, codes_typed(page), clock_seconds(page->authz->clock)),
    };
    if (!totp.counter || enrolment_finish(&enrolment, &totp) == STORE_CONFLICT) {
        page_set_flag(page->values, "wrong", true);
        send_form(&enrolment, 400);
    }
}
