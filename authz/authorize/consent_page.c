#include "authz/authorize/consent_page.h"

#include "authz/authorize/consent_choices.h"
#include "authz/login/csrf.h"
#include "core/policy/scope.h"
#include "store/oauth/devices.h"
#include "web/page.h"

/* "U+0421" for the first character outside ASCII, which may be a look-alike; NULL if none is. */
static const char *first_non_ascii_character(struct arena *arena, const char *name)
{
    struct slice rest = slice_of(name);
    uint32_t character;
    while (utf8_next(&rest, &character)) {
        if (character > 0x7F)
            return arena_format(arena, "U+%04X", character);
    }
    return NULL;
}

/* RFC 8628 §5.4. Whoever sent their own code to a victim is most likely on another network. */
static void describe_device(struct page_request *page, const struct authorization *authorization)
{
    struct address address;
    bool is_near = address_parse(slice_of(authorization->device->address), &address) &&
                   text_equal(address_network(page->arena, &address),
                              address_network(page->arena, &page->request->peer));
    page_set_text(page->values, "user_code", authorization->user_code);
    page_set_text(page->values, "device_address", authorization->device->address);
    page_set_flag(page->values, "device_is_far", !is_near);
}

static void describe_request(struct page_request *page, const struct authorization *authorization)
{
    const struct client *client = &authorization->client;
    json_t *values = page->values;
    page_set_text(values, "client_name", consent_shortened(page->arena, client->name));
    page_set_flag(values, "self_registered", client->kind == CLIENT_DYNAMIC);
    page_set_flag(values, "preregistered", client->kind == CLIENT_PREREGISTERED);
    page_set_text(values, "publisher", client->kind == CLIENT_CIMD ? client->host : NULL);
    if (client->kind != CLIENT_PREREGISTERED)
        page_set_text(values, "foreign_character",
                      first_non_ascii_character(page->arena, client->name));

    page_set_text(values, "redirect_host", authorization->target.host);
    page_set_flag(values, "loopback", authorization->target.kind == REDIRECT_LOOPBACK);
    page_set_flag(values, "private_use", authorization->target.kind == REDIRECT_PRIVATE_USE);
    if (authorization->device)
        describe_device(page, authorization);

    page_set_text(values, "pending", authorization_seal(page, authorization));
    csrf_offer(page, page->user);
}

static void describe_refusal(struct page_request *page, const struct consent *consent)
{
    const struct refusal *refusal = consent->latest_refusal;
    if (!refusal)
        return;
    page_set_text(page->values, "refused", refusal->scope);
    page_set_text(page->values, "refused_call", consent_shortened(page->arena, refusal->what));
    page_set_flag(page->values, "refused_namesake",
                  !text_equal(refusal->client_id, consent->authorization->client.id));
}

/* A client asks for every member of a bundle. Those that are closed to the user go unmentioned. */
static scope_set withheld_scopes(const struct consent *consent)
{
    const struct service *service = consent->authorization->service;
    scope_set closed = scope_of_members(service, ~consent->allowed & scope_reads(service));
    return consent->requested & ~consent->allowed & ~closed;
}

void consent_page_send(struct page_request *page, unsigned status, const struct consent *consent,
                       scope_set ticked)
{
    const struct service *service = consent->authorization->service;
    struct arena *arena = page->arena;
    if (!page_request_store_answered(page, consent_choices_describe(page, consent, ticked)))
        return;
    describe_request(page, consent->authorization);
    page_set_text(page->values, "service", service->name);
    page_set_flag(page->values, "follows_choice", form_value(&page->form, "chosen"));
    page_set_text(page->values, "service_url", service->url);
    page_set_flag(page->values, "unconfirmed",
                  text_equal(page->user->id, consent->authorization->excused_user_id));
    page_set_text(page->values, "withheld", scope_names(arena, service, withheld_scopes(consent)));
    scope_set suggested = consent_suggested(consent);
    page_set_flag(page->values, "asked_for_all", consent->declined & consent->allowed & ~suggested);
    /* Every scope implies read, so only a bundle's answer can allow anything and withdraw a read.
     */
    scope_set fixed = service->members ? 0 : SCOPE_READ;
    page_set_text(page->values, "allowed_before",
                  scope_names(arena, service, suggested & consent->earlier & ~fixed));
    describe_refusal(page, consent);
    page_send(page->response, status, "consent.html", page->values);
}

void consent_page_send_connected(struct page_request *page,
                                 const struct authorization *authorization)
{
    struct url url;
    describe_request(page, authorization);
    page_set_text(page->values, "service", authorization->service->name);
    if (authorization->target.kind == REDIRECT_HTTPS &&
        url_parse(page->arena, authorization->redirect_uri, &url))
        page_set_text(page->values, "app_url", url_origin(page->arena, &url));
    page_send(page->response, 200, "connected.html", page->values);
}

void consent_page_send_device_answer(struct page_request *page,
                                     const struct authorization *authorization)
{
    const struct service *service = authorization->service;
    describe_request(page, authorization);
    page_set_text(page->values, "service", service ? service->name : NULL);
    page_set_flag(page->values, "allowed", authorization->device->allowed);
    page_send(page->response, 200, "device_answer.html", page->values);
}

void consent_page_ask_service(struct page_request *page, const struct authorization *authorization)
{
    const struct policy *policy = page->request->policy;
    for (size_t i = 0; i < policy->service_count; i++) {
        if (!page_request_allowed_scopes(page, &policy->services[i]))
            continue;
        json_t *item = page_add_item(page->values, "services");
        page_set_text(item, "name", policy->services[i].name);
        page_set_text(item, "url", policy->services[i].url);
    }
    describe_request(page, authorization);
    page_send(page->response, 200, "choose_service.html", page->values);
}
