#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "app/server/descriptors.h"
#include "app/server/runtime.h"
#include "app/server/shutdown.h"
#include "mcp/local.h"
#include "store/accounts/users.h"
#include "store/mcp/services.h"
#include "store/threads.h"

#include <stdio.h>
#include <unistd.h>

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct local_run {
    struct invocation *invocation;
    struct runtime *runtime;
    struct mcp_local *local;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    struct shutdown shutdown;
    int64_t shutdown_seconds;
};

/* Leaves in the policy only this service and then its members, so that no other backend starts. */
static void keep_only(struct policy *policy, const struct service *service)
{
    size_t count = service->member_count;
    struct service *kept = arena_array(&policy->arena, 1 + count, sizeof *kept);
    kept[0] = *service;
    for (size_t i = 0; i < count; i++)
        kept[1 + i] = *service->members[i].service;
    policy->services = kept;
    policy->service_count = 1 + count;
}

static enum exit_status choose_service(struct invocation *invocation, struct policy *policy)
{
    const struct service *service = policy_service_named(policy, invocation->operand);
    if (!service || service->backend.kind == BACKEND_ELSEWHERE)
        return command_fail(EXIT_USAGE, "there is no service \"%s\"; give the --config that has it",
                            invocation->operand);
    if (service->backend.problem)
        return command_fail(EXIT_USAGE, "service \"%s\" cannot start: %s", service->name,
                            service->backend.problem);
    keep_only(policy, service);
    return EXIT_DONE;
}

static enum exit_status open_as_user(struct local_run *run, const struct policy *policy)
{
    const char *name = flag_value(run->invocation, "user");
    const struct mcp_environment *environment = &run->runtime->environment;
    struct user user;
    enum store_result found =
        store_find_user(environment->store, &run->invocation->arena, name, &user);
    if (store_is_unavailable(found))
        return command_store_failed(found);
    if (found != STORE_OK)
        return command_fail(EXIT_FAILED, "there is no user \"%s\"; see postern user add", name);
    struct error error;
    run->local = mcp_local_new(environment, run->runtime->backends, policy, policy->services,
                               user.id, &error);
    return run->local ? EXIT_DONE : command_fail(EXIT_FAILED, "%s: %s", name, error.message);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct local_run *run = handle->data;
    mcp_local_refuse_new_calls(run->local);
    shutdown_request(&run->shutdown, run->shutdown_seconds);
}

static bool has_open_calls(struct shutdown *shutdown)
{
    return mcp_local_has_open_calls(CONTAINER_OF(shutdown, struct local_run, shutdown)->local);
}

static void stop_serving(struct shutdown *shutdown)
{
    mcp_local_stop(CONTAINER_OF(shutdown, struct local_run, shutdown)->local);
}

static void start(struct local_run *run, const struct policy *policy)
{
    run->shutdown_seconds = policy->shutdown_seconds;
    run->shutdown = (struct shutdown){
        .log = &run->invocation->log, .has_open_calls = has_open_calls, .stop = stop_serving};
    uv_timer_init(&run->runtime->loop, &run->shutdown.timer);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&run->runtime->loop, &run->signals[i]);
        run->signals[i].data = run;
        uv_signal_start(&run->signals[i], on_signal, stop_signals[i]);
    }
    struct mcp_environment *environment = &run->runtime->environment;
    struct served_list served = {0};
    if (store_is_remote(environment->store))
        store_list_services(environment->store, &run->invocation->arena, &served);
    environment->served_url = served.public_url;
    store_keep_off_thread(environment->store);
    backends_configure(run->runtime->backends, policy);
}

static void run_to_end(struct local_run *run)
{
    while (mcp_local_is_serving(run->local))
        uv_run(&run->runtime->loop, UV_RUN_ONCE);
    uv_close((uv_handle_t *)&run->shutdown.timer, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&run->signals[i], NULL);
}

static enum exit_status serve_socket(struct local_run *run, const struct policy *policy,
                                     const char *path)
{
    struct error error;
    int listener = descriptors_listen(path, &error);
    if (listener < 0)
        return command_fail(EXIT_FAILED, "%s", error.message);
    start(run, policy);
    mcp_local_listen(run->local, listener);
    printf("listening on %s\n", path);
    fflush(stdout);
    run_to_end(run);
    unlink(path);
    return run->shutdown.begun ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_status serve_stdio(struct local_run *run, const struct policy *policy)
{
    struct error error;
    pthread_t writer;
    int socket = descriptors_bridge_stdio(&writer, &error);
    if (socket < 0)
        return command_fail(EXIT_FAILED, "%s", error.message);
    start(run, policy);
    mcp_local_serve(run->local, socket);
    run_to_end(run);
    /* The last answers are still on their way out. A further signal now ends the process. */
    pthread_join(writer, NULL);
    return EXIT_DONE;
}

static enum exit_status stdio(struct invocation *invocation)
{
    struct config config;
    enum exit_status status = configure(invocation, &config);
    if (status != EXIT_DONE || (status = choose_service(invocation, config.policy)) != EXIT_DONE)
        return status;
    struct error error;
    struct local_run run = {.invocation = invocation};
    log_start_thread(&invocation->log);
    run.runtime = runtime_open(command_data_directory(invocation), config.database,
                               &invocation->clock, &invocation->log, &error);
    if (!run.runtime)
        return command_fail(EXIT_FAILED, "%s", error.message);

    run.runtime->environment.lacks_pages = true;
    status = open_as_user(&run, config.policy);
    if (run.local) {
        const char *path = flag_value(invocation, "socket");
        status = path ? serve_socket(&run, config.policy, path) : serve_stdio(&run, config.policy);
        mcp_local_free(run.local);
    }
    runtime_stop(run.runtime);
    runtime_close(run.runtime);
    return status;
}

static const struct flag stdio_flags[] = {
    {.name = "user", .value = "NAME", .help = "whom the client acts as", .required = true},
    {.name = "sandbox", .help = "confine the server, unless it has a \"sandbox\" of its own"},
    {.name = "socket",
     .value = "PATH",
     .help = "serve any number of clients on this Unix socket instead"},
    {0},
};

const struct command command_stdio = {
    .name = "stdio",
    .operand = "SERVICE",
    .summary = "Serve one service to a local client, with no OAuth",
    .examples = "postern stdio notes --user alice\n"
                "postern stdio files --user alice --config postern.json --socket files.sock\n",
    .flags = stdio_flags,
    .run = stdio,
};
