#include "app/monitor/probe.h"

#include "app/monitor/monitor.h"
#include "web/form.h"
#include "web/page.h"
#include "web/server/inspect.h"

#include <ctype.h>
#include <inttypes.h>

#define PURPOSE "doctor's ticket"
#define TICKET_SECONDS 300

const char *probe_ticket(const struct sealer *sealer, const struct clock *clock,
                         struct arena *arena)
{
    const char *expiry = arena_format(arena, "%" PRId64, clock_seconds(clock) + TICKET_SECONDS);
    return seal(sealer, arena, PURPOSE, SLICE_ABSENT, slice_of(expiry));
}

static bool check_ticket(const struct monitor *monitor, const struct http_request *request,
                         struct http_response *response)
{
    const struct mcp_environment *environment = monitor->environment;
    struct form query;
    int64_t expiry = 0;
    const char *ticket = form_parse(request->arena, slice_of(request->query), &query)
                             ? NULL
                             : form_value(&query, "ticket");
    if (ticket &&
        slice_to_integer(
            unseal(environment->sealer, request->arena, PURPOSE, SLICE_ABSENT, slice_of(ticket)),
            &expiry) &&
        clock_seconds(environment->clock) < expiry)
        return true;
    http_send_error(response, 403, "invalid_ticket", "this is for postern doctor");
    return false;
}

/* A proxy may add secrets of its own, so other headers are named without their values. */
static const char *shown_value(const struct http_request *request, const char *name)
{
    if (!text_equal(name, "host") && !text_equal(name, "x-forwarded-for"))
        return "";
    struct slice last = SLICE("");
    struct slice item;
    for (struct http_list list = http_list_of(request, name, ','); http_list_next(&list, &item);)
        last = item;
    return arena_text(request->arena, last);
}

static json_t *describe_headers(const struct http_request *request)
{
    json_t *headers = json_object();
    for (const struct http_header *header = request->headers; header; header = header->next) {
        char *name = arena_string(request->arena, header->name);
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        page_set_text(headers, name, shown_value(request, name));
    }
    return headers;
}

static void describe_backends(const struct monitor *monitor, const struct http_request *request,
                              json_t *echo)
{
    for (size_t i = 0; i < request->policy->service_count; i++) {
        const struct service *service = &request->policy->services[i];
        struct backend_health health;
        if (!backends_health(monitor->backends, request->arena, service->name, &health))
            continue;
        const char *failure = health.state == BACKEND_FAILING ? health.last_error : NULL;
        json_t *backend = page_add_item(echo, "backends");
        page_set_text(backend, "name", service->name);
        page_set_text(backend, "path", service->path);
        page_set_flag(backend, "sandboxed", service->backend.sandbox.enabled);
        page_set_flag(backend, "unconfined", service_is_unconfined_for_many(service));
        page_set_text(backend, "problem",
                      service->backend.problem ? service->backend.problem : failure);
    }
}

void probe_echo(void *context, const struct http_request *request, struct http_response *response)
{
    if (!check_ticket(context, request, response))
        return;
    struct http_request copy = *request;
    struct http_socket_peer neighbour = http_socket_peer_of(request);
    json_t *echo = arena_json(
        request->arena,
        json_pack("{so sb ss si sb}", "headers", describe_headers(request), "host_is_ours",
                  !inspect_host(&copy), "neighbour",
                  address_text(request->arena, &neighbour.address), "neighbour_port",
                  neighbour.port, "neighbour_is_trusted",
                  address_ranges_contain(request->policy->trusted_proxies, &neighbour.address)));
    page_set_text(echo, "sso_problem", request->policy->sso.problem);
    const struct monitor *monitor = context;
    page_set_text(echo, "no_route", fetch_gate_no_route(monitor->fetches, request->arena));
    describe_backends(monitor, request, echo);
    http_send_json(response, 200, echo);
}

void probe_stream(void *context, const struct http_request *request, struct http_response *response)
{
    if (check_ticket(context, request, response))
        http_send_open_stream(response, SLICE("probe"));
}
