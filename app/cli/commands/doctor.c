#include "app/doctor/doctor.h"
#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "app/monitor/probe.h"
#include "app/server/lock.h"
#include "app/server/storage.h"

#include <curl/curl.h>
#include <stdio.h>
#include <unistd.h>

static const char start_server[] = "start postern serve. If it runs, give doctor the same --data, "
                                   "and run it as the same account";

static bool is_serving(const char *directory)
{
    struct error ignored;
    int lock = server_lock(directory, &ignored);
    if (lock >= 0)
        close(lock);
    return lock < 0;
}

/* Opens the store if there is one, even when no server runs. */
static bool check_server(struct doctor *doctor, const char *directory, const char *database,
                         struct store **store)
{
    struct error error;
    if (!storage_exists(directory, database, &error) ||
        !(*store = storage_open(directory, database, false, doctor->clock, doctor->log, &error)))
        return verdict_fail(&doctor->verdicts, "server", error.message, start_server);
    if (store_list_services(*store, doctor->arena, &doctor->served) != STORE_OK ||
        !doctor->served.public_url || !is_serving(directory))
        return verdict_fail(&doctor->verdicts, "server",
                            arena_format(doctor->arena, "nothing is serving from %s", directory),
                            start_server);
    struct sealer *sealer = sealer_reopen(directory, &error);
    if (!sealer)
        return verdict_fail(&doctor->verdicts, "server", error.message, start_server);
    doctor->ticket = probe_ticket(sealer, doctor->clock, doctor->arena);
    sealer_close(sealer);
    return verdict_pass("server", arena_format(doctor->arena, "serving from %s", directory));
}

static void check_from_outside(struct doctor *doctor)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    if (doctor_check_name(doctor) && doctor_check_connection(doctor) &&
        doctor_check_identity(doctor)) {
        bool host_arrives = doctor_check_host(doctor);
        doctor_check_forwarding(doctor);
        doctor_check_headers(doctor);
        doctor_check_streaming(doctor);
        if (host_arrives)
            doctor_check_discovery(doctor);
        doctor_check_sso(doctor);
        doctor_check_outbound(doctor);
    }
    curl_global_cleanup();
}

static enum exit_status run_doctor(struct invocation *invocation)
{
    const char *user = flag_value(invocation, "user");
    struct config config = {0};
    if (user && principal_name_problem(user))
        return command_fail(EXIT_USAGE, "--user %s: %s", user, principal_name_problem(user));
    if (flag_is_set(invocation, "config") && configure(invocation, &config) != EXIT_DONE)
        return EXIT_USAGE;

    struct doctor doctor = {
        .arena = &invocation->arena,
        .clock = &invocation->clock,
        .log = &invocation->log,
        .ca_file = flag_value(invocation, "ca-file"),
    };
    struct store *store = NULL;
    const char *directory = command_data_directory(invocation);
    bool is_up = check_server(&doctor, directory, invocation->database, &store);
    doctor_check_acme(&doctor, directory);
    if (is_up)
        check_from_outside(&doctor);
    if (store) {
        doctor_check_replicas(&doctor, store);
        doctor_check_groups(&doctor, store, config.policy);
        doctor_check_factors(&doctor, store, directory, config.policy);
        doctor_check_vault(&doctor, store, directory, config.policy);
    }
    doctor_check_sandbox(&doctor, config.policy);
    /* The server's own report is shown too, since its sandbox and environment differ from ours. */
    doctor_report_backends(&doctor);
    if (config.policy)
        doctor_start_backends(&doctor, config.policy, user);
    printf("\nFailures: %zu. Warnings: %zu.\n", doctor.verdicts.failures, doctor.verdicts.warnings);
    if (store)
        doctor_show_attempts(&doctor, store);
    store_close(store);
    return doctor.verdicts.failures ? EXIT_FAILED : EXIT_DONE;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Find out why a client cannot connect; with --config, also start each backend",
    .examples = "postern doctor\n"
                "postern doctor --config postern.json --user alice\n",
    .flags =
        (const struct flag[]){
            {.name = "ca-file",
             .value = "FILE",
             .help = "trust this PEM authority for the public URL"},
            {.name = "sandbox", .help = "with --config, as for serve"},
            {.name = "user", .value = "NAME", .help = "whom ${user} stands for in a backend"},
            {0}},
    .run = run_doctor,
};
