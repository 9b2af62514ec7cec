/* A backend's settings and output may hold secrets, so only its health is told. */
#include "app/server/status.h"

#include "app/console/view.h"
#include "core/base/utc.h"
#include "web/page.h"

#include <unistd.h>

static const char *const state_names[] = {
    [BACKEND_IDLE] = "idle",
    [BACKEND_STARTING] = "starting",
    [BACKEND_RUNNING] = "running",
    [BACKEND_FAILING] = "failing",
};

void status_set_time(struct arena *arena, json_t *object, const char *name, int64_t seconds)
{
    page_set_text(object, name, seconds ? utc_text(arena, seconds) : NULL);
}

json_t *status_of_reload(struct arena *arena, const struct reload *reload)
{
    const struct reload_outcome *outcome = &reload->last;
    if (!outcome->number)
        return json_null();
    json_t *warnings = json_array();
    json_t *last = arena_json(arena, json_object());
    status_set_time(arena, last, "at", outcome->at);
    page_set_text(last, "config", reload->options->file);
    page_set_flag(last, "refused", outcome->refused);
    page_set_text(last, "error", outcome->refused ? outcome->error.message : NULL);
    json_object_set_new(last, "warnings", warnings);
    struct slice line;
    for (struct slice rest = buffer_slice(&outcome->warnings); slice_next(&rest, '\n', &line);)
        if (line.length)
            json_array_append_new(warnings, json_stringn(line.data, line.length));
    return last;
}

json_t *status_of_certificate(struct arena *arena, struct tls *tls, struct acme *acme)
{
    if (!tls)
        return json_null();
    struct acme_state state = {0};
    int64_t expires_at = tls_expires_at(tls);
    json_t *certificate = arena_json(arena, json_object());
    page_set_text(certificate, "summary",
                  acme ? acme_describe(acme, arena, &state)
                       : arena_format(arena, "it expires at %s UTC", utc_text(arena, expires_at)));
    page_set_flag(certificate, "acme", acme != NULL);
    status_set_time(arena, certificate, "expires_at", expires_at);
    status_set_time(arena, certificate, "renews_at", state.renew_at);
    page_set_text(certificate, "problem", state.reason[0] ? state.reason : NULL);
    page_set_text(certificate, "cure", state.cure[0] ? state.cure : NULL);
    return certificate;
}

json_t *status_of_database(struct arena *arena, const struct heartbeat *heartbeat)
{
    const struct mcp_environment *environment = heartbeat->environment;
    bool is_remote = store_is_remote(environment->store);
    const char *summary = arena_format(arena, "SQLite, in %s", environment->data_directory);
    if (is_remote && heartbeat->replica_count)
        summary =
            arena_format(arena, "%s; replicas: %zu", heartbeat->database, heartbeat->replica_count);
    else if (is_remote)
        summary = "PostgreSQL, which has not answered the last report";
    json_t *database = arena_json(arena, json_object());
    page_set_text(database, "kind", is_remote ? "postgresql" : "sqlite");
    page_set_text(database, "summary", summary);
    page_set_number(database, "replicas", is_remote ? (int64_t)heartbeat->replica_count : 1);
    return database;
}

static void describe_service(struct arena *arena, json_t *item, struct backends *backends,
                             const struct service *service)
{
    const struct backend_settings *backend = &service->backend;
    struct backend_health health = {.state = BACKEND_RUNNING};
    if (backend->kind == BACKEND_STDIO || backend->kind == BACKEND_HTTP)
        backends_health(backends, arena, service->name, &health);
    const char *state = state_names[health.state];
    const char *problem = health.state == BACKEND_FAILING ? health.last_error : NULL;
    if (backend->kind == BACKEND_ELSEWHERE)
        state = "elsewhere";
    page_set_text(item, "name", service->name);
    page_set_text(item, "url", service->url);
    page_set_text(item, "state", backend->problem ? "stopped" : state);
    page_set_text(item, "problem", backend->problem ? backend->problem : problem);
    page_set_number(item, "instances", (int64_t)health.running);
    page_set_number(item, "failures", health.failures);
    page_set_number(item, "restarts", health.restarts);
}

json_t *status_of_server(struct arena *arena, const struct reload *reload,
                         struct backends *backends)
{
    const struct config *config = reload->config;
    const struct policy *policy = config->policy;
    json_t *status = arena_json(arena, json_object());
    page_set_flag(status, "running", true);
    page_set_text(status, "version", POSTERN_VERSION);
    page_set_number(status, "pid", getpid());
    page_set_text(status, "public_url", policy->issuer);
    page_set_text(status, "listen",
                  arena_format(arena, "%s:%d", config->listen.host, config->listen.port));
    page_set_text(status, "config", reload->options->file);
    json_object_set(status, "last_reload", status_of_reload(arena, reload));
    for (size_t i = 0; i < policy->service_count; i++)
        describe_service(arena, page_add_item(status, "services"), backends, &policy->services[i]);
    return status;
}
