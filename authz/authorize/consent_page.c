#include "authz/authorize/consent_page.h"

#include "authz/login/csrf.h"
#include "core/policy/scope.h"
#include "store/oauth/devices.h"
#include "store/oauth/step_up.h"
#include "web/page.h"

#include <string.h>

#define NAME_CHARACTERS 48
#define TOOLS_IN_VIEW 6

/* A name is cut short, so that it cannot pass a sentence off as ours or crowd out a warning. */
static const char *shortened(struct arena *arena, const char *name)
{
    if (!name)
        return NULL;
    struct slice rest = slice_of(name);
    uint32_t character;
    for (int count = 0; count < NAME_CHARACTERS && utf8_next(&rest, &character);)
        count++;
    int kept = (int)(strlen(name) - rest.length);
    return arena_format(arena, "%.*s%s", kept, name, rest.length > 0 ? "\u2026" : "");
}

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
    page_set_text(values, "client_name", shortened(page->arena, client->name));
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

/* A tool is listed under each scope that it needs, but under read only if read is enough. */
static bool scope_unlocks(const struct consent *consent, scope_set scope,
                          const struct tool_summary *tool)
{
    const struct service *service = consent->authorization->service;
    scope_set needed = service_tool_scopes(service, tool->name, tool->read_only);
    if (!service_offers_tool(service, tool->name) || !scope_covers(consent->allowed, needed))
        return false;
    return scope == SCOPE_READ ? needed == SCOPE_READ : (needed & scope) != 0;
}

static void describe_tools(struct arena *arena, json_t *item, const struct consent *consent,
                           scope_set scope, struct tool_summaries tools)
{
    json_int_t count = 0;
    for (size_t i = 0; i < tools.count; i++) {
        if (!scope_unlocks(consent, scope, &tools.items[i]))
            continue;
        json_t *tool = page_add_item(item, ++count <= TOOLS_IN_VIEW ? "tools" : "more_tools");
        page_set_text(tool, "name", shortened(arena, tools.items[i].name));
    }
    page_set_flag(item, "has_tools", count > 0);
    if (count > TOOLS_IN_VIEW)
        json_object_set_new(item, "more_count", json_integer(count - TOOLS_IN_VIEW));
}

static void describe_scopes(struct page_request *page, const struct consent *consent,
                            scope_set ticked, struct tool_summaries tools)
{
    const struct service *service = consent->authorization->service;
    scope_set suggested = consent_suggested(consent);
    for (size_t i = 0; i < service->scope_count; i++) {
        scope_set scope = (scope_set)1 << i;
        if (!(scope & consent->allowed))
            continue;
        const char *name = service->scopes[i].name;
        json_t *item = page_add_item(page->values, "scopes");
        page_set_text(item, "name", name);
        page_set_flag(item, "read", scope == SCOPE_READ);
        page_set_flag(item, "write", scope == SCOPE_WRITE);
        if (scope > SCOPE_WRITE)
            page_set_text(item, "word", name + strlen(service->name) + strlen(":"));
        page_set_flag(item, "ticked", scope & ticked);
        page_set_flag(item, "earlier", scope & consent->earlier);
        page_set_flag(item, "new", consent->earlier && (scope & suggested & ~consent->earlier));
        page_set_flag(item, "optional",
                      scope & ~(suggested | consent->earlier | consent->declined));
        page_set_flag(item, "foreseen",
                      scope & consent->foreseen & ~(consent->earlier | consent->refused));
        describe_tools(page->arena, item, consent, scope, tools);
    }
}

static void describe_refusal(struct page_request *page, const struct consent *consent)
{
    const struct refusal *refusal = consent->latest_refusal;
    if (!refusal)
        return;
    page_set_text(page->values, "refused", refusal->scope);
    page_set_text(page->values, "refused_call", shortened(page->arena, refusal->what));
    page_set_flag(page->values, "refused_namesake",
                  !text_equal(refusal->client_id, consent->authorization->client.id));
}

void consent_page_send(struct page_request *page, unsigned status, const struct consent *consent,
                       scope_set ticked)
{
    const struct service *service = consent->authorization->service;
    struct arena *arena = page->arena;
    struct tool_summaries tools = {0};
    if (!page_request_store_answered(page, store_find_tools(page->authz->store, arena,
                                                            service->name, page->user->id, &tools)))
        return;
    describe_request(page, consent->authorization);
    describe_scopes(page, consent, ticked, tools);
    page_set_text(page->values, "service", service->name);
    page_set_flag(page->values, "follows_choice", form_value(&page->form, "chosen"));
    page_set_text(page->values, "service_url", service->url);
    page_set_flag(page->values, "unconfirmed",
                  text_equal(page->user->id, consent->authorization->excused_user_id));
    page_set_text(page->values, "withheld",
                  scope_names(arena, service, consent->requested & ~consent->allowed));
    scope_set suggested = consent_suggested(consent);
    page_set_flag(page->values, "asked_for_all", consent->declined & consent->allowed & ~suggested);
    /* Every scope implies read, so read cannot be withdrawn by an answer that allows anything. */
    page_set_text(page->values, "allowed_before",
                  scope_names(arena, service, suggested & consent->earlier & ~SCOPE_READ));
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
    struct principal principal = user_principal(page->user, authorization->client.id);
    for (size_t i = 0; i < policy->service_count; i++) {
        if (!service_scopes_allowed(&policy->services[i], &principal))
            continue;
        json_t *item = page_add_item(page->values, "services");
        page_set_text(item, "name", policy->services[i].name);
        page_set_text(item, "url", policy->services[i].url);
    }
    describe_request(page, authorization);
    page_send(page->response, 200, "choose_service.html", page->values);
}
