/* The configuration, read from files that exist only in memory. Nothing that it names is used. */
#include "app/config/config.h"
#include "app/config/text.h"
#include "core/json/scan.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

#define FILE_NAME "/etc/postern/postern.json"

static void check_service(struct arena *arena, const struct policy *policy,
                          const struct service *service)
{
    const struct backend_settings *backend = &service->backend;
    REQUIRE(policy_service_named(policy, service->name) == service);
    REQUIRE(!service->path || policy_service_at(policy, service->path) == service);
    REQUIRE(policy_service_for_resource(policy, service->url) == service);
    REQUIRE(service->members ? service->scope_count <= BUNDLE_SCOPES_MAX
                             : service->scope_count >= 2 && service->scope_count <= SCOPES_MAX);
    /* These go into challenges, between quotes. */
    REQUIRE(!service->path || !strpbrk(service->url, " \"\\\r\n"));
    for (size_t i = 0; i < service->scope_count; i++)
        REQUIRE(!strpbrk(service->scopes[i].name, " \"\\\r\n"));
    REQUIRE(!backend->connection.destination || (backend->needs_user && !backend->shared));
    if (backend->problem)
        return;
    REQUIRE(backend->kind != BACKEND_STDIO || backend->argument_count > 0);
    REQUIRE(backend->kind != BACKEND_HTTP || backend->url);
    for (size_t i = 0; i < backend->header_count; i++) {
        const char *value = user_pair_expand(arena, backend, &backend->headers[i], "alice", NULL);
        REQUIRE(!strpbrk(backend->headers[i].name, ": \r\n") && !strpbrk(value, "\r\n"));
    }
    for (size_t i = 0; i < backend->argument_count; i++)
        REQUIRE(backend->arguments[i].parts.count == 1 || backend->needs_user);
}

static void check_policy(struct arena *arena, const struct policy *policy)
{
    REQUIRE(policy->service_count > 0 && url_is_origin(&policy->public_url));
    REQUIRE(policy->https || url_host_is_loopback(policy->public_url.host));
    REQUIRE(policy->tokens.access_seconds > 0 && policy->tokens.refresh_grace_seconds >= 0);
    for (size_t i = 0; i < policy->service_count; i++)
        check_service(arena, policy, &policy->services[i]);
}

/* Parts: the configuration, and any other file that it names. */
void fuzz_config(struct arena *arena, struct slice input)
{
    struct slice text = fuzz_part(arena, &input);
    struct slice json = config_text_to_json(arena, text);
    REQUIRE(json.length == text.length && (!json_scan(text, NULL).data || slice_equal(json, text)));

    const struct config_options options = {
        .file = FILE_NAME, .data_directory = "/var/lib/postern", .may_use_acme = true};
    const struct log log = {0};
    struct config config;
    struct error error = {{0}};
    sandbox_replace_files(FILE_NAME, text, fuzz_part(arena, &input));
    bool loaded = config_load(&options, &log, &config, &error);
    sandbox_replace_files(NULL, SLICE_ABSENT, SLICE_ABSENT);
    REQUIRE(loaded ? config.policy != NULL : !config.policy && error.message[0]);
    if (!loaded)
        return;
    const char *name = config.acme.name; /* it becomes part of a path and of an X.509 extension */
    REQUIRE(!name || (!config.tls_key && name[0] != '.' && !strpbrk(name, "/,:@ ")));
    config.listen.port += !config.listen.port; /* as binding it would */
    config_resolve_urls(&config);
    check_policy(arena, config.policy);
    policy_release(config.policy);
}
