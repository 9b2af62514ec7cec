#include "app/cli/configure.h"

const struct flag serve_flags[] = {
    {.name = "listen",
     .value = "HOST:PORT",
     .help = "where to listen (default 127.0.0.1:8750; port 0 picks one)",
     .variable = "POSTERN_LISTEN"},
    {.name = "public-url",
     .value = "URL",
     .help = "the https origin at which clients reach this server",
     .variable = "POSTERN_PUBLIC_URL"},
    {.name = "acme",
     .help = "agree to Let's Encrypt's terms, keep a certificate from it, and listen on :443"},
    {.name = "allow",
     .value = "WHO",
     .help = "a user, an @group or '*' that may use the services",
     .variable = "POSTERN_ALLOW",
     .repeatable = true},
    {.name = "upstream",
     .value = "URL",
     .help = "serve this HTTP server at /mcp",
     .variable = "POSTERN_UPSTREAM"},
    {.name = "name",
     .value = "NAME",
     .help = "of the service at /mcp, and so of its scopes (default mcp)",
     .variable = "POSTERN_NAME"},
    {.name = "sandbox", .help = "confine each stdio server that has no \"sandbox\" of its own"},
    {.name = "bundle", .help = "also serve all services as one, at /mcp"},
    {.name = "allow-data-access", .help = "let the command be given a folder with postern's data"},
    {.name = "log-requests", .help = "log each request, without its query or any secret"},
    {.name = "tls-cert",
     .value = "FILE",
     .help = "serve https with this PEM certificate chain",
     .variable = "POSTERN_TLS_CERT"},
    {.name = "tls-key", .value = "FILE", .help = "and this PEM key", .variable = "POSTERN_TLS_KEY"},
    {0},
};

struct config_options configure_options(struct invocation *invocation)
{
    return (struct config_options){
        .file = flag_value(invocation, "config"),
        .data_directory = command_data_directory(invocation),
        .database = flag_value(invocation, "database"),
        .listen = flag_value(invocation, "listen"),
        .public_url = flag_value(invocation, "public-url"),
        .tls_certificate = flag_value(invocation, "tls-cert"),
        .tls_key = flag_value(invocation, "tls-key"),
        .acme = flag_is_set(invocation, "acme"),
        .may_use_acme = invocation->command->flags == serve_flags,
        .allow = flag_values(invocation, "allow"),
        .sandbox = flag_is_set(invocation, "sandbox"),
        .log_requests = flag_is_set(invocation, "log-requests"),
        .bundle = flag_is_set(invocation, "bundle"),
        .name = flag_value(invocation, "name"),
        .command = invocation->trailing,
        .upstream = flag_value(invocation, "upstream"),
        .allow_data_access = flag_is_set(invocation, "allow-data-access"),
    };
}

static void release_policy(void *policy)
{
    policy_release(policy);
}

enum exit_status configure(struct invocation *invocation, struct config *config)
{
    struct config_options options = configure_options(invocation);
    struct error error;
    if (!config_load(&options, &invocation->log, config, &error))
        return command_fail(EXIT_USAGE, "%s", error.message);
    config_resolve_urls(config);
    arena_defer(&invocation->arena, release_policy, config->policy);
    invocation->log.json = config->json_log;
    return EXIT_DONE;
}
