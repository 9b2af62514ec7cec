#include "app/console/grants.h"

#include "app/console/guard.h"
#include "app/console/notice.h"
#include "core/policy/scope.h"
#include "web/page.h"

#include <inttypes.h>

const char *grants_why_refused(const struct grant_entry *grant, const struct service *service)
{
    if (grant->user_disabled)
        return "the user is disabled";
    if (grant->client_disabled)
        return "an administrator disabled this app";
    if (!service)
        return "the service is no longer offered";
    if (!text_equal(grant->binding, service->binding))
        return "the service's URL or command has changed since access was given";
    if (!service_scopes_held(service, &grant->principal, grant->scope))
        return "the account is no longer allowed to use this service, by name or through a group";
    return NULL;
}

static void describe_state(struct page_request *page, json_t *item, const struct grant_entry *grant)
{
    const struct service *service = policy_service_named(page->request->policy, grant->service);
    const char *reason = grants_why_refused(grant, service);
    page_set_text(item, "why_refused", reason);
    if (reason)
        return;
    scope_set lost = scope_parse(service, grant->scope) &
                     ~service_scopes_held(service, &grant->principal, grant->scope);
    page_set_text(item, "lost_scopes", scope_names(page->arena, service, lost));
}

static void describe_grant(struct page_request *page, json_t *item, const struct grant_entry *grant)
{
    struct arena *arena = page->arena;
    page_set_number(item, "id", grant->id);
    page_set_text(item, "owner", grant->user);
    view_set_client(arena, item, grant->client_id, grant->client_name, grant->client_kind);
    page_set_text(item, "redirect_uri", grant->redirect_uri);
    page_set_flag(item, "by_device", text_equal(grant->flow, "device"));
    page_set_flag(item, "by_id_jag", text_equal(grant->flow, "id-jag"));
    page_set_flag(item, "by_workload", text_equal(grant->flow, "workload"));
    page_set_text(item, "label", grant->label);
    page_set_text(item, "service", grant->service);
    view_set_words(item, "scopes", strings_split(arena, grant->scope));
    view_set_time(page, item, "created", grant->created_at);
    view_set_time(page, item, "used", grant->last_used_at);
    view_set_time(page, item, "expires", grant->expires_at);
    describe_state(page, item, grant);
}

void grants_describe(struct page_request *page, const char *list, const struct grant_entry *first,
                     const struct pager *pager)
{
    int64_t removed = 0;
    slice_to_integer(slice_of(notice_removed_key(page, list)), &removed);
    size_t count = 0;
    for (const struct grant_entry *grant = first; grant; grant = grant->next) {
        json_t *item = page_add_item(page->values, list);
        describe_grant(page, item, grant);
        if (grant->id < removed) {
            page_set_flag(item, "follows_gap", true);
            removed = 0;
        }
        if (pager && ++count == VIEW_PAGE_ROWS && grant->next) {
            view_set_next_page_at(page, pager, grant->id);
            return;
        }
    }
}

static struct notice revocation_notice(struct arena *arena, const struct grant_entry *grant,
                                       const struct user *owner)
{
    const char *own_list = grant->client_id ? "apps" : "tokens";
    const char *app = grant->client_name ? grant->client_name : grant->client_id;
    return (struct notice){
        .done = "revoked",
        .subject = app ? app : grant->label,
        .owner = owner ? NULL : grant->user,
        .detail = grant->service,
        .list = owner ? own_list : "rows",
        .key = arena_format(arena, "%" PRId64, grant->id),
    };
}

void grants_revoke(struct page_request *page, const struct user *owner, const struct pager *pager)
{
    struct store *store = page->authz->store;
    int64_t id = view_field_number(page, "grant");
    struct grant_entry *grant = NULL;
    if (!page_request_store_answered(page, store_find_grant_entry(store, page->arena, id, &grant)))
        return;
    enum store_result result =
        grant ? store_revoke_grant(store, id, owner ? owner->id : NULL, page->user->name)
              : STORE_NOT_FOUND;
    if (guard_require_found(page, result, "there is no such grant; it may be revoked already") &&
        grant)
        notice_redirect(page, view_in_list(page, pager, pager->path),
                        revocation_notice(page->arena, grant, owner));
}
