#include "app/monitor/monitor.h"

#include "app/monitor/probe.h"
#include "app/monitor/request_log.h"
#include "mcp/rows/reading.h"
#include "store/mcp/services.h"

#define WATCHED_MS 60000

static bool database_answers(const struct mcp_environment *environment, struct arena *arena)
{
    struct served_list served;
    return store_is_remote(environment->store)
               ? row_cache_is_current(environment->row_cache)
               : store_list_services(environment->store, arena, &served) == STORE_OK;
}

bool monitor_is_watched(const struct monitor *monitor)
{
    return monitor->health_asked_at &&
           uv_now(monitor->environment->loop) - monitor->health_asked_at < WATCHED_MS;
}

/*
 * Anyone may call this, so it reports only the status. A failing backend does not count, since it
 * is no reason to restart the server.
 */
static void health_endpoint(void *context, const struct http_request *request,
                            struct http_response *response)
{
    struct monitor *monitor = context;
    monitor->health_asked_at = uv_now(monitor->environment->loop);
    if (monitor->stopping)
        http_send_unavailable(response, "the server is stopping");
    else if (database_answers(monitor->environment, request->arena))
        http_send(response, 200, "application/json", SLICE("{\"status\":\"ok\"}"));
    else
        http_send_unavailable(response, "the database does not answer");
}

/*
 * Access needs the token and never depends on the address: behind a proxy on this machine, every
 * request comes from loopback.
 */
static void metrics_endpoint(void *context, const struct http_request *request,
                             struct http_response *response)
{
    const struct monitor *monitor = context;
    const char *token = request->policy->metrics_token;
    if (!token) {
        http_send_error(response, 404, "not_found", "metrics are off; set metrics.tokenFile");
    } else if (!secret_equal(token, http_credentials(request, "Bearer"))) {
        http_add_header(response, "WWW-Authenticate", "Bearer realm=\"metrics\"");
        http_send_error(response, 401, "unauthorized", "send the token in metrics.tokenFile");
    } else {
        http_send(response, 200, "text/plain; version=0.0.4; charset=utf-8", SLICE_ABSENT);
        metrics_write(&response->body, monitor, request);
    }
}

struct route_table monitor_routes(struct monitor *monitor)
{
    static const struct route routes[] = {
        {"/healthz", HTTP_GET, LANE_LOOP, EXPOSE_PROBE, health_endpoint},
        {"/metrics", HTTP_GET, LANE_LOOP, EXPOSE_PROBE, metrics_endpoint},
        {PROBE_ECHO_PATH, HTTP_GET, LANE_LOOP, EXPOSE_PROBE, probe_echo},
        {PROBE_STREAM_PATH, HTTP_GET, LANE_LOOP, EXPOSE_PROBE, probe_stream},
    };
    return (struct route_table){routes, COUNT_OF(routes), monitor, NULL};
}

static void on_answer(void *context, const struct http_answer *answer)
{
    struct monitor *monitor = context;
    enum request_kind kind = request_kind_of(answer);
    traffic_count(&monitor->traffic, kind, answer);
    attempts_record_if_failed(&monitor->budget, monitor->environment, kind, answer);
    if (monitor->log_requests)
        request_log_write(monitor->environment->log, answer);
}

struct http_observer monitor_observer(struct monitor *monitor)
{
    return (struct http_observer){on_answer, monitor};
}
