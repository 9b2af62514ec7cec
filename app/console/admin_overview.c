/* The server at a glance. A backend's settings may hold secrets, so only its health is shown. */
#include "app/console/chart.h"
#include "app/console/console.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/view.h"
#include "store/audit/reports.h"
#include "store/vault/vault.h"
#include "web/page.h"

static const char *const kind_names[] = {
    [BACKEND_NOTES] = "Built in",
    [BACKEND_STDIO] = "Child process",
    [BACKEND_HTTP] = "HTTP upstream",
    [BACKEND_BUNDLE] = "Bundle",
    [BACKEND_ELSEWHERE] = "Hosted elsewhere",
};

static const char *const state_names[] = {
    [BACKEND_IDLE] = "idle",
    [BACKEND_STARTING] = "starting",
    [BACKEND_RUNNING] = "running",
    [BACKEND_FAILING] = "failing",
};

static void describe_service(struct page_request *page, struct backends *backends,
                             const struct service *service)
{
    const struct backend_settings *backend = &service->backend;
    json_t *item = page_add_item(page->values, "services");
    page_set_text(item, "name", service->name);
    page_set_text(item, "url", service->url);
    page_set_text(item, "kind", kind_names[backend->kind]);
    struct error error;
    const char *problem = backend->problem;
    if (!problem && backend->connection.destination &&
        !vault_open(page->authz->store, page->arena, page->request->policy->vault_key_file, &error))
        problem = error.message;
    page_set_text(item, "stopped", problem);
    page_set_flag(item, "has_connections", backend->connection.destination);
    page_set_flag(item, "sandboxed", backend->sandbox.enabled);
    page_set_flag(item, "unconfined", service_is_unconfined_for_many(service));

    struct backend_health health;
    bool is_relayed = backend->kind == BACKEND_STDIO || backend->kind == BACKEND_HTTP;
    if (problem || !is_relayed || !backends_health(backends, page->arena, service->name, &health))
        return;
    json_object_set_new(item, "state", json_pack("{sb}", state_names[health.state], true));
    page_set_number(item, "instances", (int64_t)health.running);
    page_set_number(item, "failures", health.failures);
    page_set_number(item, "restarts", health.restarts);
    page_set_text(item, "last_error", health.last_error);
    view_set_time(page, item, "failed", health.last_error_at);
    page_set_text(item, "stderr", health.recent_stderr);
}

void admin_overview_page(void *context, const struct http_request *request,
                         struct http_response *response)
{
    const struct console *console = context;
    struct page_request page;
    struct totals totals;
    if (!guard_authorize(&page, context, request, response) ||
        !page_request_store_answered(&page, store_count_totals(page.authz->store, &totals)) ||
        !chart_draw(&page, CHART_HOURS))
        return;
    page_set_text(page.values, "users", view_count(page.arena, totals.users));
    page_set_text(page.values, "clients", view_count(page.arena, totals.clients));
    page_set_text(page.values, "grants", view_count(page.arena, totals.grants));
    for (size_t i = 0; i < request->policy->service_count; i++)
        describe_service(&page, console->backends, &request->policy->services[i]);
    view_send(&page, 200, "admin_overview.html", "overview");
}
