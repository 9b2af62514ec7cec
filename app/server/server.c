#include "app/server/server.h"

#include "app/console/console.h"
#include "app/monitor/monitor.h"
#include "app/server/lock.h"
#include "app/server/runtime.h"
#include "app/server/sweeper.h"
#include "authz/login/recent_forms.h"
#include "authz/login/setup.h"
#include "authz/login/throttle.h"
#include "authz/requester.h"
#include "core/base/file.h"
#include "mcp/host.h"
#include "store/mcp/services.h"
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
    struct http_server *http;
    struct sweeper *sweeper;
    uv_signal_t signals[COUNT_OF(handled_signals)];
};

static bool record_services(struct server *server, const struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (policy->services[i].backend.problem)
            log_warning(server->log, "service \"%s\" is stopped: %s", policy->services[i].name,
                        policy->services[i].backend.problem);
    return store_record_services(server->authz.store, policy) == STORE_OK ||
           error_set(error, "cannot write to the database");
}

static void apply_policy(struct server *server, const struct policy *policy)
{
    http_server_configure(server->http, policy);
    mcp_host_configure(server->host, policy);
    backends_configure(server->runtime->backends, policy);
    sweeper_configure(server->sweeper, policy);
}

/* The socket stays as it is, so the new configuration has to describe that one. */
static void keep_listener(const struct server *server, struct config *fresh)
{
    const struct config *old = &server->config;
    struct arena *arena = &fresh->policy->arena;
    if (!text_equal(fresh->listen.host, old->listen.host) ||
        (fresh->listen.port && fresh->listen.port != old->listen.port) ||
        !slice_equal(slice_of(fresh->tls_certificate), slice_of(old->tls_certificate)) ||
        !slice_equal(slice_of(fresh->tls_key), slice_of(old->tls_key)))
        log_warning(server->log, "a change to \"listen\" or \"tls\" takes a restart");
    fresh->listen =
        (struct listen_address){arena_string(arena, old->listen.host), old->listen.port};
    fresh->tls_certificate = arena_string(arena, old->tls_certificate);
    fresh->tls_key = arena_string(arena, old->tls_key);
    if (!fresh->public_url && !url_host_is_loopback(old->listen.host))
        fresh->public_url = arena_string(arena, old->public_url);
}

static void reload(struct server *server)
{
    struct config fresh;
    struct error error;
    if (config_load(server->options, server->log, &fresh, &error)) {
        keep_listener(server, &fresh);
        config_resolve_urls(&fresh);
        if (record_services(server, fresh.policy, &error)) {
            apply_policy(server, fresh.policy);
            policy_release(server->config.policy);
            server->config = fresh;
            log_info(server->log, "the configuration was reloaded");
            return;
        }
        policy_release(fresh.policy);
    }
    log_error(server->log, "the old configuration stays in force: %s", error.message);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (number == SIGHUP && !server->extension.stop)
        reload(server);
    else
        uv_stop(handle->loop);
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
    const struct http_server_parts parts = {
        .loop = environment->loop,
        .workers = environment->workers,
        .log = server->log,
        .listener = listener,
        .tls = server->tls,
        .tables = server->tables,
        .table_count = COUNT_OF(server->tables),
        .requesters = {identify_requester, &server->authz},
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
    server->console = (struct console){&server->authz, server->runtime->backends};
    server->host = mcp_host_new(environment, server->runtime->backends);
    server->monitor.environment = environment;
    server->monitor.backends = server->runtime->backends;
    server->monitor.fetches = server->authz.fetches;
    server->sweeper = sweeper_start(environment);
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
    mcp_host_stop(server->host);
    runtime_stop(server->runtime);
    if (server->http)
        http_server_stop(server->http);
    mcp_host_free(server->host);
    sweeper_free(server->sweeper);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    runtime_close(server->runtime);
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

static bool start(struct server *server, const struct clock *clock, struct error *error)
{
    const char *directory = server->options->data_directory;
    const struct config *config = &server->config;
    if (config->tls_key &&
        !(server->tls = tls_open(config->tls_certificate, config->tls_key, server->log, error)))
        return false;
    if (!file_make_private_directory(directory, error) ||
        (server->lock = server_lock(directory, error)) < 0 ||
        !(server->runtime = runtime_open(directory, clock, server->log, error)))
        return false;
    build_parts(server);
    int listener = listener_open(&server->config.listen, error);
    if (listener < 0)
        return false;
    config_resolve_urls(&server->config);
    if (!start_http(server, listener, error) ||
        !record_services(server, server->config.policy, error))
        return false;
    apply_policy(server, server->config.policy);
    return true;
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
    uv_run(&server->runtime->loop, UV_RUN_DEFAULT);
    server_close(server);
}
