#include "authz/authorize/consent_choices.h"

#include "core/policy/bundled_name.h"
#include "core/policy/scope.h"
#include "store/oauth/step_up.h"
#include "web/page.h"

#include <string.h>

#define NAME_CHARACTERS 48
#define TOOLS_IN_VIEW 6

const char *consent_shortened(struct arena *arena, const char *name)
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
        page_set_text(tool, "name", consent_shortened(arena, tools.items[i].name));
    }
    page_set_flag(item, "has_tools", count > 0);
    if (count > TOOLS_IN_VIEW)
        page_set_number(item, "more_count", count - TOOLS_IN_VIEW);
}

/* The tools of `service` on record, without those that the requested bundle leaves out. */
static enum store_result find_tools(struct page_request *page, const struct service *requested,
                                    const struct service *service, struct tool_summaries *tools)
{
    enum store_result result =
        store_find_tools(page->authz->store, page->arena, service->name, page->user->id, tools);
    const struct bundle_member *member = service_member_named(requested, service->name);
    if (!member)
        return result;
    struct tool_summary *offered = arena_array(page->arena, tools->count, sizeof *offered);
    size_t count = 0;
    for (size_t i = 0; i < tools->count; i++)
        if (bundle_offers_tool(requested, member, tools->items[i].name))
            offered[count++] = tools->items[i];
    *tools = (struct tool_summaries){offered, count};
    return result;
}

static enum store_result describe_scopes(struct page_request *page, json_t *values,
                                         const struct service *requested,
                                         const struct consent *consent, scope_set ticked)
{
    const struct service *service = consent->authorization->service;
    struct tool_summaries tools = {0};
    enum store_result result = find_tools(page, requested, service, &tools);
    scope_set suggested = consent_suggested(consent);
    for (size_t i = 0; i < service->scope_count; i++) {
        scope_set scope = (scope_set)1 << i;
        if (!(scope & consent->allowed))
            continue;
        const char *name = service->scopes[i].name;
        json_t *item = page_add_item(values, "scopes");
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
    page_set_flag(values, "knows_tools", tools.count > 0);
    return result;
}

static enum store_result describe_member(struct page_request *page, const struct consent *whole,
                                         const struct bundle_member *member, scope_set ticked)
{
    struct authorization authorization = *whole->authorization;
    authorization.service = member->service;
    const struct consent consent = {
        .authorization = &authorization,
        .allowed = scope_in_member(member, whole->allowed),
        .requested = scope_in_member(member, consent_suggested(whole)),
        .earlier = scope_in_member(member, whole->earlier),
    };
    if (!consent.allowed)
        return STORE_OK;
    json_t *row = page_add_item(page->values, "members");
    page_set_text(row, "member", member->service->name);
    page_set_flag(row, "asks_more", whole->earlier && (consent.requested & ~consent.earlier));
    return describe_scopes(page, row, whole->authorization->service, &consent,
                           scope_in_member(member, ticked));
}

enum store_result consent_choices_describe(struct page_request *page, const struct consent *consent,
                                           scope_set ticked)
{
    const struct service *service = consent->authorization->service;
    if (!service->members)
        return describe_scopes(page, page->values, service, consent, ticked);
    page_set_flag(page->values, "is_bundle", true);
    enum store_result result = STORE_OK;
    for (size_t i = 0; i < service->member_count && !store_is_unavailable(result); i++)
        result = describe_member(page, consent, &service->members[i], ticked);
    return result;
}
