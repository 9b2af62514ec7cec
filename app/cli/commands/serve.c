#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "app/server/server.h"

#include <stdio.h>
#include <sys/resource.h>

/* Each stream is a descriptor, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* Prints in one write, so that a program that has read the first line has the rest too. */
static void announce(struct server *server, struct arena *arena)
{
    const struct config *config = server_config(server);
    const char *setup_link = server_setup_link(server, arena);
    struct buffer text = {0};
    buffer_append_text(&text, arena_format(arena, "listening on %s://%s:%d\n",
                                           config->tls_key || config->acme.name ? "https" : "http",
                                           config->listen.host, config->listen.port));
    for (size_t i = 0; i < config->policy->service_count; i++) {
        const struct service *service = &config->policy->services[i];
        buffer_append_text(&text, arena_format(arena, "%s: %s\n", service->name, service->url));
    }
    if (setup_link)
        buffer_append_text(
            &text,
            arena_format(arena, "\nCreate the first account at this link:\n%s\n", setup_link));
    fputs(buffer_text(&text), stdout);
    fflush(stdout);
    buffer_wipe(&text);
}

static enum exit_status serve(struct invocation *invocation)
{
    struct config_options options = configure_options(invocation);
    struct config config;
    struct error error;
    if (!config_load(&options, &invocation->log, &config, &error))
        return command_fail(EXIT_USAGE, "%s", error.message);
    invocation->log.json = config.json_log;
    log_start_thread(&invocation->log);
    raise_descriptor_limit();
    struct server *server =
        server_open(&options, &config, NULL, &invocation->clock, &invocation->log, &error);
    log_flush(&invocation->log);
    if (!server)
        return command_fail(EXIT_FAILED, "%s", error.message);
    announce(server, &invocation->arena);
    server_run(server);
    return EXIT_DONE;
}

const struct command command_serve = {
    .name = "serve",
    .trailing = "COMMAND [ARG...]",
    .summary = "Serve MCP servers behind OAuth",
    .examples =
        "postern serve\n"
        "postern serve -- npx -y @modelcontextprotocol/server-filesystem ~/docs\n"
        "postern serve --upstream http://127.0.0.1:9000/mcp --allow @staff\n"
        "postern serve --public-url https://mcp.example.com --acme --sandbox --config mcp.json\n",
    .flags = serve_flags,
    .run = serve,
};
