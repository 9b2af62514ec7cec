#include "app/console/offers.h"

#include "core/policy/scope.h"
#include "store/oauth/grant_admin.h"
#include "store/oauth/offers.h"

#define GRANTS_MAX 20 /* for each bundle, the newest */

static struct offer offer_of(const struct page_request *page, const struct grant_entry *grant)
{
    return (struct offer){page->user->id, grant->client_id, grant->service};
}

static bool add_offers(struct page_request *page, const struct service *bundle,
                       const struct grant_entry *grant, struct member_offer ***last)
{
    struct offer key = offer_of(page, grant);
    const char *offered = NULL;
    if (!page_request_store_answered(
            page, store_find_offered(page->authz->store, page->arena, &key, &offered)))
        return false;
    scope_set known = scope_parse(bundle, offered) | scope_parse(bundle, grant->scope);
    scope_set allowed = service_scopes_allowed(bundle, &grant->principal);
    scope_set wanted = scope_with_implied(bundle, bundle->initial_scopes) & allowed &
                       ~scope_of_members(bundle, known);
    for (size_t i = 0; offered && i < bundle->member_count; i++) {
        const struct bundle_member *member = &bundle->members[i];
        scope_set scopes = scope_in_member(member, wanted);
        if (!scopes)
            continue;
        **last = arena_new(page->arena, sizeof ***last);
        ***last = (struct member_offer){grant, member->service->name,
                                        scope_names(page->arena, member->service, scopes),
                                        member->service->scopes[0].name, NULL};
        *last = &(**last)->next;
    }
    return true;
}

/* An app that has logged in several times uses its newest grant. */
static bool is_newest(const struct grant_entry *first, const struct grant_entry *grant)
{
    while (!text_equal(first->client_id, grant->client_id))
        first = first->next;
    return first == grant;
}

bool offers_list(struct page_request *page, struct member_offer **first)
{
    const struct policy *policy = page->request->policy;
    struct member_offer **last = first;
    *first = NULL;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *bundle = &policy->services[i];
        const struct grant_filter filter = {.user = page->user->name,
                                            .service = bundle->name,
                                            .selection = GRANTS_OF_CLIENTS,
                                            .limit = GRANTS_MAX};
        struct grant_entry *grants = NULL;
        if (bundle->members &&
            !page_request_store_answered(
                page, store_list_grants(page->authz->store, page->arena, &filter, &grants)))
            return false;
        for (const struct grant_entry *grant = grants; grant; grant = grant->next)
            if (!grant->client_disabled && text_equal(grant->binding, bundle->binding) &&
                is_newest(grants, grant) && !add_offers(page, bundle, grant, &last))
                return false;
    }
    return true;
}

void offers_end(struct page_request *page, const struct member_offer *offer)
{
    struct offer key = offer_of(page, offer->grant);
    store_note_offer_later(page->authz->store, &key, offer->read_scope);
}
