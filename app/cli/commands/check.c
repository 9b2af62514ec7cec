#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "mcp/backend/sandbox/grants.h"
#include "mcp/backend/sandbox/path.h"

#include <stdio.h>

static void print_sandbox(struct arena *arena, const struct backend_settings *backend)
{
    static const char *const labels[GRANT_KIND_COUNT] = {
        [GRANT_SYSTEM] = "system", [GRANT_DEVICE] = "devices", [GRANT_LIST] = "list",
        [GRANT_READ] = "read",     [GRANT_WRITE] = "write",
    };
    struct sandbox_request request = sandbox_request_for(arena, backend, SANDBOX_ANY_USER);
    struct sandbox_grants grants;
    struct error ignored; /* loading the configuration has reported it */
    grants_decide(arena, &request, &grants, &ignored);
    puts("  sandbox:");
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++) {
        struct strings paths = grants.paths[kind];
        const char *joined = strings_join(arena, paths, " ");
        if (kind == GRANT_SYSTEM || kind == GRANT_DEVICE)
            paths = (struct strings){&joined, 1};
        for (size_t i = 0; i < paths.count; i++)
            printf("    %-8s %s\n", labels[kind],
                   text_visible(arena, path_shown(arena, paths.items[i]), SIZE_MAX));
    }
    printf("    write    its own HOME and TMPDIR\n    network  %s\n",
           backend->sandbox.offline ? "none" : "IP");
}

static void print_service(struct arena *arena, const struct service *service)
{
    printf("%s: %s\n", service->name, service->url);
    const struct connection_settings *connection = &service->backend.connection;
    for (size_t i = 0; i < connection->secret_count; i++)
        printf("  each user stores the secret \"%s\"\n", connection->secrets[i].name);
    if (connection->oauth.enabled)
        puts("  each user logs in at its upstream");
    for (size_t i = 0; i < service->member_count; i++)
        printf("%s %s%s", i == 0 ? "  bundle of:" : "", service->members[i].service->name,
               i + 1 == service->member_count ? "\n" : "");
    if (service->backend.sandbox.enabled)
        print_sandbox(arena, &service->backend);
    else if (service_is_unconfined_for_many(service))
        puts("  unconfined, and several people may use it: set \"sandbox\": true, or give "
             "--sandbox");
}

static enum exit_status check(struct invocation *invocation)
{
    struct config config;
    enum exit_status status = configure(invocation, &config);
    if (status != EXIT_DONE)
        return status;
    for (size_t i = 0; i < config.policy->service_count; i++) {
        const struct service *service = &config.policy->services[i];
        if (service->backend.problem)
            status = command_fail(EXIT_USAGE, "service \"%s\" cannot start: %s", service->name,
                                  service->backend.problem);
        else
            print_service(&invocation->arena, service);
    }
    if (config.acme.name)
        printf("certificate: for %s, from %s\n", config.acme.name, config.acme.directory);
    if (config.policy->sso.problem)
        status =
            command_fail(EXIT_USAGE, "single sign-on cannot work: %s", config.policy->sso.problem);
    return status;
}

const struct command command_check = {
    .name = "check",
    .trailing = "COMMAND [ARG...]",
    .summary = "Validate the configuration, and start nothing",
    .examples = "postern check --config postern.json\n",
    .flags = serve_flags,
    .run = check,
};
