/* The list of clients, and the page of one. */
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/notice.h"
#include "app/console/view.h"
#include "authz/client/client_metadata.h"
#include "store/oauth/client_admin.h"
#include "store/oauth/clients.h"
#include "web/page.h"

#define NO_SUCH_CLIENT "there is no such client; it may have been removed"

static const struct pager pager = {"/admin/clients",
                                   (const char *const[]){"search", "connected", NULL}};

static const struct action {
    const char *name;
    enum client_change change;
} actions[] = {{"disable", CLIENT_DISABLE}, {"enable", CLIENT_ENABLE}, {"remove", CLIENT_REMOVE}};

static const char *page_of(const struct page_request *page, const char *id)
{
    return view_in_list(page, &pager, form_url(page->arena, "/admin/client", "id", id));
}

static void describe_clients(struct page_request *page, const struct client_entry *first)
{
    size_t count = 0;
    for (const struct client_entry *client = first; client; client = client->next) {
        json_t *item = page_add_item(page->values, "rows");
        view_set_client(page->arena, item, client->id, client->name, client->kind);
        page_set_text(item, "client_url", page_of(page, client->id));
        page_set_flag(item, "disabled", client->disabled);
        page_set_number(item, "grants", client->grants);
        view_set_time(page, item, "created", client->created_at);
        if (++count == VIEW_PAGE_ROWS && client->next) {
            view_set_next_page_at(page, &pager, client->position);
            return;
        }
    }
}

void admin_clients_page(void *context, const struct http_request *request,
                        struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const struct client_filter filter = {
        .search = view_field(&page, "search"),
        .only_connected = view_field(&page, "connected") != NULL,
        .before = view_field_number(&page, "from"),
        .limit = VIEW_PAGE_ROWS + 1,
    };
    struct client_entry *clients = NULL;
    if (!page_request_store_answered(
            &page, store_list_clients(page.authz->store, page.arena, &filter, &clients)))
        return;
    view_set_filters(&page, &pager);
    describe_clients(&page, clients);
    page_set_flag(page.values, "has_rows", clients);
    view_send(&page, 200, "admin_clients.html", "clients");
}

/* The client wrote its own metadata, so its URLs are shown as text and never as links. */
void admin_client_page(void *context, const struct http_request *request,
                       struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    struct arena *arena = page.arena;
    json_t *values = page.values;
    struct stored_client client;
    enum store_result result =
        store_find_client(page.authz->store, arena, view_field(&page, "id"), &client);
    if (!guard_require_found(&page, result, NO_SUCH_CLIENT))
        return;
    view_set_client(arena, values, client.id, client.name, client_kind_name(client.kind));
    page_set_flag(values, "disabled", client.disabled);
    view_set_time(&page, values, "created", client.created_at);
    page_set_text(values, "service", client.service);
    page_set_text(values, "workload_issuer", client.workload.issuer);
    page_set_text(values, "workload_subject", client.workload.subject);
    page_set_flag(values, "workload_reuse", client.workload.may_reuse);
    view_set_words(values, "scopes", strings_split(arena, client.scope));
    json_t *metadata = arena_json(arena, json_loads(client.metadata, 0, NULL));
    json_object_set(values, "metadata", metadata);
    page_set_flag(values, "device",
                  request->policy->device_grant_for_all ||
                      client_metadata_is_device(
                          client_metadata_list(arena, metadata, "grant_types"), client.kind));
    page_set_text(values, "grants_url", form_url(arena, "/admin/grants", "client", client.id));
    page_set_text(values, "audit_url", form_url(arena, "/admin/audit", "client", client.id));
    view_set_filters(&page, &pager);
    view_send(&page, 200, "admin_client.html", "clients");
}

static void apply(struct page_request *page, const struct action *action)
{
    const char *id = view_field(page, "id");
    struct stored_client client;
    enum store_result result = store_find_client(page->authz->store, page->arena, id, &client);
    if (result == STORE_OK)
        result = store_change_client(page->authz->store, id, action->change, page->user->name);
    if (!guard_require_found(page, result, NO_SUCH_CLIENT))
        return;
    const char *url = action->change == CLIENT_REMOVE ? view_in_list(page, &pager, pager.path)
                                                      : page_of(page, id);
    notice_redirect(
        page, url,
        (struct notice){.done = action->name, .subject = client.name ? client.name : id});
}

void admin_change_client(void *context, const struct http_request *request,
                         struct http_response *response)
{
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (text_equal(view_field(&page, "change"), actions[i].name)) {
            apply(&page, &actions[i]);
            return;
        }
    }
    guard_refuse_form(&page, "change must be disable, enable or remove");
}
