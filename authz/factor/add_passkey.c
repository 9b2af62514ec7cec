/* Registering a passkey. */
#include "authz/factor/enrolment.h"
#include "authz/factor/handlers.h"
#include "authz/login/passkey.h"
#include "store/oauth/personal_tokens.h"
#include "web/page.h"

static bool is_full(const struct factor *held)
{
    size_t passkeys = 0;
    for (; held; held = held->next)
        passkeys += held->kind == FACTOR_PASSKEY;
    return passkeys >= PASSKEYS_PER_USER;
}

static void send_form(struct enrolment *enrolment, unsigned status, const char *problem)
{
    struct page_request *page = &enrolment->page;
    page_set_text(page->values, "passkey_problem", problem);
    page_set_text(page->values, "label", form_value(&page->form, "label"));
    page_set_text(page->values, "origin", passkey_party(page).origin);
    if (is_full(enrolment->held.first))
        page_set_number(page->values, "limit", PASSKEYS_PER_USER);
    else
        passkey_offer_creation(page, enrolment->user, enrolment->held.first);
    passkey_send_page(page, status, "add_passkey.html");
}

void add_passkey_page(void *context, const struct http_request *request,
                      struct http_response *response)
{
    struct enrolment enrolment;
    if (enrolment_begin(&enrolment, context, request, response))
        send_form(&enrolment, 200, NULL);
}

void add_passkey_submit(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct enrolment enrolment;
    if (!enrolment_begin(&enrolment, context, request, response))
        return;
    struct page_request *page = &enrolment.page;
    struct slice typed = slice_trim(slice_of(form_value(&page->form, "label")));
    const char *label = typed.length ? arena_text(page->arena, typed) : NULL;
    struct factor passkey = {0};
    const char *problem = personal_token_label_problem(label);
    if (!problem)
        problem = passkey_read_creation(page, &passkey);
    passkey.label = label;
    if (problem)
        send_form(&enrolment, 400, problem);
    else if (enrolment_finish(&enrolment, &passkey) == STORE_CONFLICT)
        send_form(&enrolment, 409, "it is registered already, or is one too many");
}
