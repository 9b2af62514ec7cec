#include "app/console/connections.h"

#include "app/console/guard.h"
#include "app/console/notice.h"
#include "app/console/view.h"
#include "store/vault/connections.h"

/* Returns how many of the service's stored values are for its present destination. */
static size_t describe_stored(struct page_request *page, json_t *item, const char *name,
                              const struct service *service, const struct connection_entry *entry)
{
    const struct connection_settings *settings = service ? &service->backend.connection : NULL;
    size_t current = 0;
    int64_t latest = 0;
    for (; entry; entry = entry->next) {
        if (!text_equal(entry->service, name))
            continue;
        const struct secret_setting *secret =
            settings ? connection_secret_named(settings, entry->name) : NULL;
        bool is_used = settings && text_equal(entry->destination, settings->destination) &&
                       (entry->name ? secret != NULL : settings->oauth.enabled);
        json_t *value = page_add_item(item, "stored");
        page_set_text(value, "label", secret && secret->label ? secret->label : entry->name);
        page_set_flag(value, "unused", !is_used);
        page_set_flag(item, "has_stored", true);
        current += is_used;
        latest = entry->created_at > latest ? entry->created_at : latest;
    }
    view_set_time(page, item, "since", latest);
    return current;
}

/* `service` is NULL if it is no longer configured. */
static void describe(struct page_request *page, const char *name, const struct service *service,
                     bool is_offered, const struct connection_entry *entries)
{
    json_t *item = page_add_item(page->values, "connections");
    page_set_text(item, "service", name);
    page_set_flag(item, "offered", is_offered);
    size_t current = describe_stored(page, item, name, service, entries);
    const struct connection_settings *settings = service ? &service->backend.connection : NULL;
    page_set_flag(item, "connected",
                  settings && current &&
                      current == settings->secret_count + settings->oauth.enabled);
    page_set_flag(page->values, "has_connections", true);
}

static bool has_entry(const struct connection_entry *entry, const char *service)
{
    while (entry && !text_equal(entry->service, service))
        entry = entry->next;
    return entry != NULL;
}

bool connections_describe(struct page_request *page, const struct user *owner)
{
    const struct policy *policy = page->request->policy;
    struct connection_entry *entries = NULL;
    struct connection_filter filter = {.user = owner->name};
    if (!page_request_store_answered(
            page, store_list_connections(page->authz->store, page->arena, &filter, &entries)))
        return false;
    struct principal principal = user_principal(owner, NULL);
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        bool is_offered =
            service->backend.connection.destination && service_scopes_allowed(service, &principal);
        if (is_offered || has_entry(entries, service->name))
            describe(page, service->name, service, is_offered, entries);
    }
    for (const struct connection_entry *entry = entries; entry; entry = entry->next) {
        bool is_last = !entry->next || !text_equal(entry->next->service, entry->service);
        if (is_last && !policy_service_named(policy, entry->service))
            describe(page, entry->service, NULL, false, entries);
    }
    return true;
}

void connections_disconnect(struct page_request *page, const struct user *owner, const char *url)
{
    struct connection_filter filter = {.user = owner->name, .service = view_field(page, "service")};
    if (!filter.service) {
        guard_refuse_form(page, "the form names no service");
        return;
    }
    const char *cause = arena_format(page->arena, "by %s", page->user->name);
    /* Finding nothing is no error: the form may have been sent twice. */
    if (page_request_store_answered(page,
                                    store_remove_connections(page->authz->store, &filter, cause)))
        notice_redirect(page, url,
                        (struct notice){.done = "disconnect", .subject = filter.service});
}
