#include "app/console/refusals.h"

#include "app/console/guard.h"
#include "app/console/offers.h"
#include "app/console/view.h"
#include "core/policy/scope.h"
#include "store/oauth/grant_admin.h"
#include "store/oauth/grant_scope.h"
#include "store/oauth/refusals.h"
#include "web/page.h"

#include <inttypes.h>

#define NO_SUCH_GRANT "that app’s access has ended, or you have answered its request already"

/* Whether `names` are scopes of the service, which may be NULL, and the user may hold all today. */
static bool may_grant(const struct page_request *page, const struct service *service,
                      const char *names)
{
    scope_set allowed = page_request_allowed_scopes(page, service);
    struct strings wanted = strings_split(page->arena, names);
    return allowed && wanted.count > 0 &&
           strings_contain_all(
               strings_split(page->arena, scope_names(page->arena, service, allowed)), wanted);
}

static bool offer_new_members(struct page_request *page)
{
    struct member_offer *first = NULL;
    if (!offers_list(page, &first))
        return false;
    for (const struct member_offer *offer = first; offer; offer = offer->next) {
        const struct grant_entry *grant = offer->grant;
        json_t *item = page_add_item(page->values, "refusals");
        view_set_client(page->arena, item, grant->client_id, grant->client_name,
                        grant->client_kind);
        page_set_number(item, "id", grant->id);
        page_set_text(item, "redirect_uri", grant->redirect_uri);
        page_set_text(item, "service", grant->service);
        page_set_text(item, "new_member", offer->member);
        page_set_text(item, "missing", offer->scope);
    }
    return true;
}

bool refusals_offer(struct page_request *page)
{
    struct refusal *first = NULL;
    if (!page_request_store_answered(
            page, store_list_refusals(page->authz->store, page->arena, page->user->id, &first)))
        return false;
    for (const struct refusal *refusal = first; refusal; refusal = refusal->next) {
        const struct service *service =
            policy_service_named(page->request->policy, refusal->service);
        if (!refusal->grant_works || !may_grant(page, service, refusal->scope) ||
            !text_equal(service->binding, refusal->binding))
            continue;
        json_t *item = page_add_item(page->values, "refusals");
        view_set_client(page->arena, item, refusal->client_id, refusal->client_name,
                        refusal->client_kind);
        page_set_number(item, "id", refusal->grant_id);
        view_set_time(page, item, "at", refusal->at);
        page_set_text(item, "redirect_uri", refusal->redirect_uri);
        page_set_text(item, "service", refusal->service);
        page_set_text(item, "call", text_visible(page->arena, refusal->what, 48));
        page_set_text(item, "missing", refusal->scope);
    }
    return offer_new_members(page);
}

/* The form names the scopes that it showed, so a later refusal cannot change what it allows. */
void refusals_allow(void *context, const struct http_request *request,
                    struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const char *name = view_field(&page, "refused_service");
    const struct service *service = policy_service_named(request->policy, name);
    const char *scope = view_field(&page, "missing");
    if (!may_grant(&page, service, scope)) {
        page_send_error(request, response, 403, "access_denied",
                        "your account may not give that permission; an administrator can allow it");
        return;
    }
    int64_t grant_id = view_field_number(&page, "refused_grant");
    struct member_offer *offer = NULL;
    if (!offers_list(&page, &offer))
        return;
    while (offer && !(offer->grant->id == grant_id && text_equal(offer->scope, scope)))
        offer = offer->next;
    if (view_field(&page, "decline")) {
        if (offer)
            offers_end(&page, offer);
        http_redirect(response, "/");
        return;
    }
    const struct widening widening = {page.user->id, grant_id, service->binding, scope,
                                      offer != NULL};
    if (!guard_require_found(&page, store_widen_grant(page.authz->store, &widening), NO_SUCH_GRANT))
        return;
    if (offer)
        offers_end(&page, offer);
    http_redirect(response, arena_format(page.arena, "/account/allowed?grant=%" PRId64, grant_id));
}

/* A page of its own, where a second click cannot land on the next app's button. */
void refusals_allowed_page(void *context, const struct http_request *request,
                           struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const struct grant_filter filter = {.user = page.user->name, .selection = GRANTS_OF_CLIENTS};
    int64_t id = view_field_number(&page, "grant");
    struct grant_entry *grant = NULL;
    enum store_result result = store_list_grants(page.authz->store, page.arena, &filter, &grant);
    while (grant && grant->id != id)
        grant = grant->next;
    if (!grant || result != STORE_OK) {
        guard_require_found(&page, result == STORE_OK ? STORE_NOT_FOUND : result, NO_SUCH_GRANT);
        return;
    }
    view_set_client(page.arena, page.values, grant->client_id, grant->client_name,
                    grant->client_kind);
    view_set_words(page.values, "scopes", strings_split(page.arena, grant->scope));
    page_set_text(page.values, "service", grant->service);
    view_send(&page, 200, "allowed.html", "account");
}
