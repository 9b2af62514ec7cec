/* The step after the password, which takes a code or a passkey. */
#include "authz/factor/codes.h"
#include "authz/factor/handlers.h"
#include "authz/login/csrf.h"
#include "authz/login/passkey.h"
#include "authz/login/session.h"
#include "authz/login/sign_in.h"
#include "web/page.h"

/* False if the request has been answered. */
static bool begin(struct page_request *page, void *context, const struct http_request *request,
                  struct http_response *response, struct factor_list *held)
{
    if (!page_request_begin(page, context, request, response))
        return false;
    if (page->claimant && page->claimant->has_factor)
        return page_request_store_answered(
            page, store_list_factors(page->authz->store, page->arena, page->claimant->id, held));
    if (page->user)
        http_redirect(response, sign_in_next(page));
    else if (!page->claimant && request->method == HTTP_POST)
        sign_in_ask_after_stale_form(page);
    else
        sign_in_ask(page, sign_in_next(page));
    return false;
}

static void send_form(struct page_request *page, unsigned status, const struct factor *held)
{
    const char *next = sign_in_next(page);
    struct relying_party party = passkey_party(page);
    for (const struct factor *factor = held; factor; factor = factor->next) {
        if (factor->kind == FACTOR_TOTP)
            page_set_flag(page->values, "has_totp", true);
        else if (text_equal(factor->rp_id, party.id) && !passkey_works_here(page))
            page_set_text(page->values, "passkey_url",
                          form_url(page->arena, arena_format(page->arena, "%s/login", party.origin),
                                   "next", next));
    }
    page_set_text(page->values, "name", page->claimant->name);
    page_set_text(page->values, "next", next);
    csrf_offer(page, page->claimant);
    if (held)
        passkey_offer_assertion(page, held);
    passkey_send_page(page, status, "second_step.html");
}

void second_step_page(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct page_request page;
    struct factor_list held;
    if (begin(&page, context, request, response, &held))
        send_form(&page, 200, held.first);
}

/* True if the request has been answered. */
static bool complete(struct page_request *page, struct factor_proof *proof)
{
    enum store_result result = session_complete(page, proof);
    if (result == STORE_OK)
        http_redirect(page->response, sign_in_next(page));
    return result == STORE_OK || !page_request_store_answered(page, result);
}

static void try_code(struct page_request *page, const struct factor *held)
{
    struct factor_proof proof = codes_read_proof(page, page->claimant, held);
    if (complete(page, &proof))
        return;
    if (proof.wait_seconds) {
        page_request_set_wait(page, proof.wait_seconds);
        send_form(page, 429, held);
    } else {
        sign_in_audit_failure(page, page->claimant, "wrong or used code after the password", "");
        page_set_flag(page->values, "wrong", true);
        send_form(page, 403, held);
    }
}

static void try_passkey(struct page_request *page, const struct factor *held)
{
    struct factor passkey;
    enum store_result found = passkey_find(page, &passkey);
    if (!page_request_store_answered(page, found))
        return;
    struct factor_proof proof;
    const char *problem = found == STORE_OK && text_equal(passkey.user_id, page->claimant->id)
                              ? passkey_read_assertion(page, &passkey, false, &proof)
                              : "it does not belong to this account";
    if (!problem && complete(page, &proof))
        return;
    sign_in_refuse_passkey(page, page->claimant, problem ? problem : PASSKEY_REPLAYED);
    send_form(page, 403, held);
}

void second_step_submit(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct page_request page;
    struct factor_list held;
    if (!begin(&page, context, request, response, &held))
        return;
    if (!csrf_is_valid(&page, page.claimant)) {
        page_set_flag(page.values, "stale", true);
        send_form(&page, 403, held.first);
    } else if (form_value(&page.form, "credential_id")) {
        try_passkey(&page, held.first);
    } else {
        try_code(&page, held.first);
    }
}
