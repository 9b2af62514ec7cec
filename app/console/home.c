/* The services that a user may use, and what to give a client so that it connects to each. */
#include "app/console/console.h"
#include "app/console/guard.h"
#include "app/console/handlers.h"
#include "app/console/refusals.h"
#include "app/console/view.h"
#include "authz/connect/needed.h"
#include "core/base/json.h"
#include "core/policy/scope.h"

#include <string.h>

/* As one word of a POSIX shell, quoted only if it needs to be. */
static const char *shell_word(struct arena *arena, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:";
    if (text[strspn(text, plain)] == '\0')
        return text;
    struct buffer word = {0};
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            buffer_append_text(&word, "'\\''");
        else
            buffer_append_byte(&word, *at);
    }
    const char *quoted = arena_format(arena, "'%s'", buffer_text(&word));
    buffer_free(&word);
    return quoted;
}

/* A client's configuration file. Takes over `entry`. */
static const char *configuration(struct arena *arena, const char *root,
                                 const struct service *service, json_t *entry)
{
    json_t *file = arena_json(arena, json_pack("{s:{s:o}}", root, service->name, entry));
    return json_text(arena, file, JSON_INDENT(2));
}

/* The cause may quote the configuration or another user's data, so it is left to /admin. */
static void describe_state(struct page_request *page, json_t *item, struct backends *backends,
                           const struct service *service, scope_set allowed)
{
    struct backend_health health;
    bool is_failing = backends_health(backends, page->arena, service->name, &health) &&
                      health.state == BACKEND_FAILING;
    page_set_flag(item, "stopped", service->backend.problem);
    /* Where each user has their own credentials, the failure may be that of somebody's wrong key.
     */
    page_set_flag(item, "failing",
                  is_failing && !service->backend.problem &&
                      !service->backend.connection.destination);
    page_set_flag(item, "unconnected", connect_url_for_missing(page, service, allowed, NULL));
}

static void describe_service(struct page_request *page, struct backends *backends,
                             const struct service *service, scope_set allowed)
{
    const char *url = service->url;
    json_t *item = page_add_item(page->values, "services");
    page_set_text(item, "name", service->name);
    page_set_text(item, "url", url);
    page_set_flag(item, "is_bundle", service->members);
    describe_state(page, item, backends, service, allowed);
    page_set_text(item, "shell_name", shell_word(page->arena, service->name));
    page_set_text(item, "shell_url", shell_word(page->arena, url));
    struct strings scopes = strings_split(page->arena, scope_names(page->arena, service, allowed));
    for (size_t i = 0; !service->members && i < scopes.count; i++)
        page_set_text(page_add_item(item, "scopes"), "name", scopes.items[i]);
    for (size_t i = 0; service->members && i < service->member_count; i++)
        if (scope_in_member(&service->members[i], allowed))
            page_set_text(page_add_item(item, "members"), "name",
                          service->members[i].service->name);

    json_t *cursor = json_pack("{s:s}", "url", url);
    json_t *vs_code = json_pack("{s:s, s:s}", "type", "http", "url", url);
    json_t *stdio = json_pack("{s:s, s:[sss]}", "command", "npx", "args", "-y", "mcp-remote", url);
    page_set_text(item, "cursor", configuration(page->arena, "mcpServers", service, cursor));
    page_set_text(item, "vs_code", configuration(page->arena, "servers", service, vs_code));
    page_set_text(item, "stdio", configuration(page->arena, "mcpServers", service, stdio));
}

/* Bundles come first, since one of them is all that a user needs. */
static void describe_services(struct page_request *page, struct backends *backends, bool bundles)
{
    const struct policy *policy = page->request->policy;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service *service = &policy->services[i];
        scope_set allowed = page_request_allowed_scopes(page, service);
        if (allowed && (service->members != NULL) == bundles)
            describe_service(page, backends, service, allowed);
    }
}

void home_page(void *context, const struct http_request *request, struct http_response *response)
{
    const struct console *console = context;
    struct page_request page;
    if (!guard_authorize(&page, context, request, response))
        return;
    const struct policy *policy = request->policy;
    describe_services(&page, console->backends, true);
    describe_services(&page, console->backends, false);
    page_set_flag(page.values, "local_only", url_host_is_loopback(policy->public_url.host));
    if (refusals_offer(&page))
        view_send(&page, 200, "home.html", "services");
}
