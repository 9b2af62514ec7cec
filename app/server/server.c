#include "app/server/server.h"

#include "app/acme/acme.h"
#include "app/acme/files.h"
#include "app/console/console.h"
#include "app/monitor/monitor.h"
#include "app/server/cleanup.h"
#include "app/server/control.h"
#include "app/server/heartbeat.h"
#include "app/server/keys.h"
#include "app/server/lock.h"
#include "app/server/reload.h"
#include "app/server/runtime.h"
#include "app/server/shutdown.h"
#include "app/server/status.h"
#include "authz/login/recent_forms.h"
#include "authz/login/setup.h"
#include "authz/login/throttle.h"
#include "authz/requester.h"
#include "core/base/file.h"
#include "mcp/host.h"
#include "mcp/rows/reading.h"
#include "store/mcp/services.h"
#include "store/threads.h"
#include "web/page.h"
#include "web/server/server.h"

#include <stdlib.h>
#include <unistd.h>

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
    const struct config_options *options;
    struct config config;
    struct server_extension extension;
    const struct log *log;
    int lock;
    struct runtime *runtime;
    struct authz authz;
    struct console console;
    struct mcp_host *host;
    struct monitor monitor;
    struct route_table tables[6];
    struct tls *tls;
    struct acme *acme;
    struct http_server *http;
    struct cleanup cleanup;
    struct heartbeat heartbeat;
    struct reload reload;
    struct control control;
    int64_t started_at;
    uv_timer_t drain;
    struct shutdown shutdown;
    uv_signal_t signals[COUNT_OF(handled_signals)];
};

static void apply_policy(struct server *server)
{
    const struct policy *policy = server->config.policy;
    server->monitor.log_requests = server->config.log_requests;
    http_server_configure(server->http, policy);
    mcp_host_configure(server->host, policy);
    backends_configure(server->runtime->backends, policy);
    cleanup_configure(&server->cleanup, policy);
    heartbeat_report(&server->heartbeat);
}

static void apply_reload(struct reload *reload)
{
    struct server *server = CONTAINER_OF(reload, struct server, reload);
    apply_policy(server);
    if (server->acme)
        acme_configure(server->acme, &server->config.acme, server->config.policy);
}

static void report_reload(struct reload *reload)
{
    control_report_reload(&CONTAINER_OF(reload, struct server, reload)->control);
}

static json_t *describe(struct control *control, struct arena *arena)
{
    struct server *server = CONTAINER_OF(control, struct server, control);
    json_t *status = status_of_server(arena, &server->reload, server->runtime->backends);
    status_set_time(arena, status, "started_at", server->started_at);
    page_set_flag(status, "stopping", server->monitor.stopping);
    json_object_set(status, "certificate", status_of_certificate(arena, server->tls, server->acme));
    json_object_set(status, "database", status_of_database(arena, &server->heartbeat));
    return status;
}

static bool has_open_calls(struct shutdown *shutdown)
{
    struct server *server = CONTAINER_OF(shutdown, struct server, shutdown);
    return http_server_is_delivering(server->http) || mcp_host_has_open_calls(server->host);
}

static void stop_loop(struct shutdown *shutdown)
{
    uv_stop(shutdown->timer.loop);
}

/* The listener stays open, since an answer to a call's question may need a new connection. */
static void refuse_new_calls(uv_timer_t *drain)
{
    struct server *server = CONTAINER_OF(drain, struct server, drain);
    mcp_host_refuse_new_calls(server->host);
    shutdown_request(&server->shutdown, server->config.policy->shutdown_seconds);
}

/* A replica fails its health checks and goes on serving, until its balancer has noticed. */
static void begin_stopping(struct server *server)
{
    int64_t seconds = server->config.drain_seconds;
    server->monitor.stopping = true;
    if (!seconds || !store_is_remote(server->authz.store) ||
        !monitor_is_watched(&server->monitor)) {
        refuse_new_calls(&server->drain);
        return;
    }
    log_info(server->log, "stopping: serving for %lld s more, while /healthz fails",
             (long long)seconds);
    http_server_drain(server->http);
    uv_timer_start(&server->drain, refuse_new_calls, (uint64_t)seconds * 1000, 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (server->extension.stop) {
        uv_stop(handle->loop);
    } else if (number == SIGHUP) {
        reload_request(&server->reload);
    } else if (server->monitor.stopping) {
        stop_loop(&server->shutdown);
    } else {
        begin_stopping(server);
    }
}

static bool is_outage(const void *row_cache)
{
    return !row_cache_is_current(row_cache);
}

static bool start_http(struct server *server, int listener, struct error *error)
{
    const struct mcp_environment *environment = &server->runtime->environment;
    server->tables[0] = server->extension.routes;
    server->tables[1] = authz_endpoint_routes(&server->authz);
    server->tables[2] = authz_page_routes(&server->authz);
    server->tables[3] = console_routes(&server->console);
    server->tables[4] = mcp_host_routes(server->host);
    server->tables[5] = monitor_routes(&server->monitor);
    bool is_remote = store_is_remote(environment->store);
    const struct http_server_parts parts = {
        .loop = environment->loop,
        .workers = environment->workers,
        .log = server->log,
        .listener = listener,
        .tls = server->tls,
        .tables = server->tables,
        .table_count = COUNT_OF(server->tables),
        .requesters = {identify_requester, &server->authz, is_remote},
        .outage = {is_remote ? is_outage : NULL, environment->row_cache},
        .filter = server->extension.filter,
        .services = mcp_host_handler(server->host),
        .observer = monitor_observer(&server->monitor),
    };
    return (server->http = http_server_start(&parts, server->config.policy, error)) != NULL;
}

static void build_parts(struct server *server)
{
    const struct mcp_environment *environment = &server->runtime->environment;
    server->authz = (struct authz){
        .store = environment->store,
        .keyring = environment->keyring,
        .sealer = environment->sealer,
        .clock = environment->clock,
        .log = environment->log,
        .throttle = throttle_new(environment->clock),
        .recent_forms = recent_forms_new(environment->clock),
        .fetches = fetch_gate_new(),
    };
    if (store_is_remote(environment->store)) {
        throttle_share(server->authz.throttle, environment->store, environment->sealer);
        recent_forms_share(server->authz.recent_forms, environment->store);
    }
    server->console = (struct console){&server->authz, server->runtime->backends};
    server->host = mcp_host_new(environment, server->runtime->backends);
    server->monitor.environment = environment;
    server->monitor.tls = server->tls;
    server->monitor.backends = server->runtime->backends;
    server->monitor.fetches = server->authz.fetches;
    cleanup_start(&server->cleanup, environment, &server->config.policy);
    server->heartbeat = (struct heartbeat){.environment = environment, .config = &server->config};
    heartbeat_open(&server->heartbeat);
    server->reload = (struct reload){.environment = environment,
                                     .options = server->options,
                                     .config = &server->config,
                                     .apply = apply_reload,
                                     .concluded = report_reload};
    server->control = (struct control){.reload = &server->reload, .describe = describe};
    server->started_at = clock_seconds(environment->clock);
    server->shutdown =
        (struct shutdown){.log = server->log, .has_open_calls = has_open_calls, .stop = stop_loop};
    uv_timer_init(environment->loop, &server->shutdown.timer);
    uv_timer_init(environment->loop, &server->drain);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        uv_signal_init(environment->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, handled_signals[i]);
    }
}

/* Streams end first, so that their final messages are still sent with the workers' replies. */
static void close_parts(struct server *server)
{
    if (server->extension.stop)
        server->extension.stop(server->extension.filter.context);
    server->reload.stopped = true;
    control_stop(&server->control);
    uv_close((uv_handle_t *)&server->shutdown.timer, NULL);
    uv_close((uv_handle_t *)&server->drain, NULL);
    mcp_host_stop(server->host);
    acme_stop(server->acme);
    runtime_stop(server->runtime);
    if (server->http)
        http_server_stop(server->http);
    mcp_host_free(server->host);
    cleanup_close(&server->cleanup);
    heartbeat_close(&server->heartbeat);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    runtime_close(server->runtime);
    reload_free(&server->reload);
    throttle_free(server->authz.throttle);
    recent_forms_free(server->authz.recent_forms);
    fetch_gate_free(server->authz.fetches);
}

static void server_close(struct server *server)
{
    if (server->runtime)
        close_parts(server);
    tls_close(server->tls);
    if (server->lock >= 0)
        close(server->lock);
    policy_release(server->config.policy);
    free(server);
}

/* Without ACME, doctor must not find the record of an earlier server's orders. */
static bool start_acme(struct server *server, struct error *error)
{
    const struct config *config = &server->config;
    if (!config->acme.name) {
        acme_files_remove_state(server->options->data_directory);
        return true;
    }
    server->acme = acme_start(&server->runtime->environment, server->tls, &config->acme,
                              config->policy, error);
    return server->acme != NULL;
}

static bool start(struct server *server, const struct clock *clock, struct error *error)
{
    const char *directory = server->options->data_directory;
    const struct config *config = &server->config;
    if (config->tls_key &&
        !(server->tls = tls_open(config->tls_certificate, config->tls_key, server->log, error)))
        return false;
    if (config->acme.name)
        server->tls = tls_new(server->log);
    if (!file_make_private_directory(directory, error) ||
        (server->lock = server_lock(directory, error)) < 0 ||
        !(server->runtime = runtime_open(directory, config->database, clock, server->log, error)))
        return false;
    build_parts(server);
    if (!keys_check_replica_vault(server->authz.store, config->policy, error))
        return false;
    int listener = listener_open(&server->config.listen, error);
    if (listener < 0)
        return false;
    config_resolve_urls(&server->config);
    if (!start_http(server, listener, error))
        return false;
    if (store_record_services(server->authz.store, server->config.policy) != STORE_OK)
        return error_set(error, "cannot write to the database");
    reload_warn_of_stopped(server->config.policy, server->log);
    keys_prepare_vault(server->authz.store, directory, config->policy, server->log);
    apply_policy(server);
    if (!server->extension.stop)
        control_start(&server->control, directory);
    return start_acme(server, error);
}

struct server *server_open(const struct config_options *options, struct config *config,
                           const struct server_extension *extension, const struct clock *clock,
                           const struct log *log, struct error *error)
{
    struct server *server = memory_new(sizeof *server);
    *server = (struct server){.options = options, .config = *config, .log = log, .lock = -1};
    config->policy = NULL;
    if (extension)
        server->extension = *extension;
    if (start(server, clock, error))
        return server;
    server_close(server);
    return NULL;
}

const struct config *server_config(const struct server *server)
{
    return &server->config;
}

struct authz *server_authz(struct server *server)
{
    return &server->authz;
}

uv_loop_t *server_loop(struct server *server)
{
    return &server->runtime->loop;
}

const char *server_setup_link(struct server *server, struct arena *arena)
{
    if (server->config.policy->sso.passwords_off)
        return NULL;
    return setup_link_create(&server->authz, arena, server->config.policy->issuer);
}

void server_run(struct server *server)
{
    store_keep_off_thread(server->authz.store);
    stall_meter_start(&server->monitor.stalls, &server->runtime->loop);
    uv_run(&server->runtime->loop, UV_RUN_DEFAULT);
    stall_meter_stop(&server->monitor.stalls);
    server_close(server);
}
