#include "app/cli/commands.h"
#include "app/cli/configure.h"

#include <stdio.h>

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
            printf("%s: %s\n", service->name, service->url);
    }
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
