/* The page shows which values are stored, and never a value. */
#include "authz/connect/connect.h"
#include "authz/connect/needed.h"
#include "authz/login/csrf.h"
#include "store/vault/upstream_logins.h"
#include "web/page.h"

static void describe_secrets(json_t *item, const struct connection_settings *settings,
                             const struct connection_status *status)
{
    page_set_flag(item, "has_secrets", settings->secret_count > 0);
    for (size_t i = 0; i < settings->secret_count; i++) {
        const struct secret_setting *secret = &settings->secrets[i];
        json_t *field = page_add_item(item, "secrets");
        page_set_text(field, "secret", secret->name);
        page_set_text(field, "label", secret->label ? secret->label : secret->name);
        page_set_text(field, "help", secret->help);
        page_set_flag(field, "stored", status->has_secret[i]);
    }
}

static const char *wanted_scope(const struct page_request *page, const struct service *service)
{
    struct connection connection = connection_of(page->user->id, service);
    struct upstream_history history = {0};
    store_find_upstream_history(page->authz->store, page->arena, &connection, &history);
    return history.wanted_scope;
}

/* False if the request has been answered. */
static bool describe_service(struct page_request *page, const struct service *service,
                             const char *problem)
{
    const struct backend_settings *backend = &service->backend;
    struct connection_status status;
    if (!page_request_store_answered(
            page, store_connection_status(page->authz->store, page->user->id, service, &status)))
        return false;
    struct url upstream;
    bool is_upstream = backend->url && url_parse(page->arena, backend->url, &upstream);
    json_t *item = page_add_item(page->values, "services");
    page_set_text(item, "name", service->name);
    page_set_text(item, "upstream", is_upstream ? upstream.host : NULL);
    page_set_text(item, "problem", problem);
    page_set_flag(item, "stopped", backend->problem);
    page_set_flag(item, "connected", status.is_complete);
    page_set_flag(item, "oauth", backend->connection.oauth.enabled);
    page_set_flag(item, "has_oauth", status.has_oauth);
    page_set_text(item, "wanted_scope", status.has_oauth ? wanted_scope(page, service) : NULL);
    describe_secrets(item, &backend->connection, &status);
    if (!status.is_complete)
        page_set_flag(page->values, "incomplete", true);
    return true;
}

/* Those that the user may use, of the services that `with` names and those that `first` reaches. */
static struct service_list services_shown(const struct page_request *page,
                                          const struct service *first)
{
    const struct policy *policy = page->request->policy;
    struct arena *arena = page->arena;
    struct service_list reached =
        connect_services_of(arena, first, page_request_allowed_scopes(page, first));
    struct strings others = strings_split(arena, form_value(&page->form, "with"));
    struct service_list shown = {arena_array(arena, policy->service_count, sizeof(void *)), 0};
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        bool is_wanted = strings_contain(others, service->name);
        for (size_t k = 0; k < reached.count; k++)
            is_wanted |= reached.items[k] == service;
        if (is_wanted && service->backend.connection.destination &&
            page_request_allowed_scopes(page, service))
            shown.items[shown.count++] = service;
    }
    return shown;
}

void connect_page_send(struct page_request *page, unsigned status, const struct service *service,
                       const char *next, const char *problem)
{
    struct arena *arena = page->arena;
    json_t *values = page->values;
    struct service_list shown = services_shown(page, service);
    const char **names = arena_array(arena, shown.count, sizeof *names);
    for (size_t i = 0; i < shown.count; i++) {
        names[i] = shown.items[i]->name;
        if (!describe_service(page, shown.items[i], shown.items[i] == service ? problem : NULL))
            return;
    }
    struct error error;
    if (!vault_open(page->authz->store, arena, page->request->policy->vault_key_file, &error)) {
        log_error(page->authz->log, "%s: %s", service->name, error.message);
        page_set_text(values, "vault_problem", VAULT_PROBLEM_FOR_USERS);
        status = 503;
    }
    bool several = shown.count > 1;
    const char *others =
        several ? strings_join(arena, (struct strings){names, shown.count}, " ") : NULL;
    const char *here = connect_url(arena, service->name, others, NULL);
    page_set_text(values, "switch_url", next ? NULL : form_url(arena, "/login", "next", here));
    page_set_text(values, "title", several || !shown.count ? "your accounts" : names[0]);
    page_set_flag(values, "several", several);
    page_set_text(values, "with", others);
    page_set_text(values, "next", next);
    page_set_text(values, "skip_url", next ? form_url(arena, next, "skip", "1") : NULL);
    csrf_offer(page, page->user);
    page_send(page->response, status, "connect.html", values);
}
