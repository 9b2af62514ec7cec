/* postern lab */
#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "app/lab/report_file.h"
#include "core/base/json.h"

#include <stdio.h>

#define DEFAULT_SECONDS "30"
#define SECONDS_MAX 86400

static const struct flag flags[] = {
    {.name = "scenario",
     .value = "NAME",
     .help = "how to misbehave; more than one needs a command",
     .repeatable = true},
    {.name = "all", .help = "run the command in every scenario"},
    {.name = "profile",
     .value = "NAME",
     .help = "mcp (default), or oauth for a client that knows nothing of MCP"},
    {.name = "list", .help = "list the scenarios"},
    {.name = "json", .help = "with --list, print JSON"},
    {.name = "report",
     .value = "FILE",
     .help = "write the command's results as JSON, or as JUnit XML to a FILE.xml",
     .repeatable = true},
    {.name = "timeout",
     .value = "SECONDS",
     .help = "for each run of the command (default " DEFAULT_SECONDS ")"},
    {.name = "interactive", .help = "show the real sign-in and consent pages"},
    {.name = "strict", .help = "refuse the sloppy requests that serve puts up with"},
    {.name = "redirect-uri",
     .value = "URI",
     .help = "also accept this one from the pre-registered client",
     .repeatable = true},
    {.name = "upstream", .value = "URL", .help = "stand in front of this HTTP server, not notes"},
    {.name = "listen",
     .value = "HOST:PORT",
     .help = "where to listen (default 127.0.0.1:8750, or with a command any free port)",
     .variable = "POSTERN_LISTEN"},
    {.name = "expose", .help = "let other machines in; the controls then need a printed secret"},
    {.name = "public-url", .value = "URL", .help = "the https origin of an exposed lab"},
    {.name = "tls-cert", .value = "FILE", .help = "serve https with this PEM certificate chain"},
    {.name = "tls-key", .value = "FILE", .help = "and this PEM key"},
    {0},
};

static enum exit_status list_scenarios(struct invocation *invocation, enum profile profile)
{
    static const struct column columns[] = {{"name", false}, {"lab", false}, {"client", false}};
    command_print_list(invocation, report_scenarios(&invocation->arena, profile), columns,
                       COUNT_OF(columns));
    return EXIT_DONE;
}

static const char *usage_problem(struct invocation *invocation)
{
    size_t named = flag_values(invocation, "scenario").count;
    if (flag_is_set(invocation, "json"))
        return "--json goes with --list; for results as JSON, give --report FILE";
    if (named && flag_is_set(invocation, "all"))
        return "give either --all or --scenario";
    if (!invocation->trailing.count &&
        (named > 1 || flag_is_set(invocation, "all") || flag_is_set(invocation, "report") ||
         flag_is_set(invocation, "timeout")))
        return "--all, --report, --timeout and a second --scenario need a client's command after "
               "--";
    return NULL;
}

static const char *plan_runs(struct invocation *invocation, struct runner *runner)
{
    struct strings names = flag_values(invocation, "scenario");
    const char *timeout = flag_value(invocation, "timeout");
    const char *problem = NULL;
    struct arena *arena = &invocation->arena;
    enum profile profile = runner->lab->settings.profile;
    runner->command = invocation->trailing;
    runner->results = arena_json(arena, json_array());
    runner->queue = flag_is_set(invocation, "all")
                        ? scenario_list(arena, profile)
                        : arena_array(arena, names.count + 2, sizeof(const struct scenario *));
    runner->queue[0] = scenarios_core;
    for (size_t i = 0; i < names.count && !problem; i++)
        runner->queue[i] = scenario_named(arena, profile, names.items[i], &problem);
    if (!slice_to_integer(slice_of(timeout ? timeout : DEFAULT_SECONDS), &runner->seconds) ||
        runner->seconds < 1 || runner->seconds > SECONDS_MAX)
        return "--timeout is a number of seconds, from 1 to 86400";
    return problem;
}

/* What cannot be parsed is left for config_load() to explain. */
static bool reaches_beyond_loopback(struct arena *arena, const struct config_options *options)
{
    struct listen_address address;
    struct url url;
    struct error ignored;
    return (listen_address_parse(arena, options->listen, &address, &ignored) &&
            !url_host_is_loopback(address.host)) ||
           (options->public_url && url_parse(arena, options->public_url, &url) &&
            !url_host_is_loopback(url.host));
}

static bool load(struct invocation *invocation, struct lab *lab, struct config *config,
                 struct error *error)
{
    lab->settings = (struct lab_settings){
        .profile = lab->settings.profile,
        .interactive = flag_is_set(invocation, "interactive"),
        .strict = flag_is_set(invocation, "strict"),
        .exposed = flag_is_set(invocation, "expose"),
        .redirect_uris = flag_values(invocation, "redirect-uri"),
    };
    lab->options = configure_options(invocation);
    lab->options.command = (struct strings){0};
    if (!lab->options.listen)
        lab->options.listen = invocation->trailing.count ? "127.0.0.1:0" : "127.0.0.1:8750";
    if (!lab->settings.exposed && reaches_beyond_loopback(&lab->arena, &lab->options))
        return error_set(error, "the lab signs anyone in, so it stays on loopback unless you give "
                                "--expose");
    if (!config_load(&lab->options, &invocation->log, config, error))
        return false;
    if (lab_configure(lab, config, error))
        return true;
    policy_release(config->policy);
    return false;
}

/* stdout is flushed once, so that whoever has read the first line has the rest too. */
static void announce(struct lab *lab, bool runs_command)
{
    const struct config *config = server_config(lab->server);
    const json_t *client = lab->fixtures.credentials[CREDENTIALS_PREREGISTERED];
    const json_t *uris = json_object_get(client, "redirect_uris");
    printf("listening on %s://%s:%d\n", config->tls_key ? "https" : "http", config->listen.host,
           config->listen.port);
    for (size_t i = 0; i < lab->policy->service_count; i++)
        printf("%s: %s\n", lab->policy->services[i].name, lab->policy->services[i].url);
    if (lab->settings.profile == PROFILE_OAUTH)
        printf("issuer: %s\n", lab->policy->issuer);
    printf("\nlive page:      %s/lab%s%s\n", lab->policy->issuer,
           lab->control_secret ? "?secret=" : "", lab->control_secret ? lab->control_secret : "");
    if (lab->control_secret)
        printf("control secret: %s\n", lab->control_secret);
    if (lab->fixtures.password)
        printf("user:           " FIXTURE_USER "\npassword:       %s\n", lab->fixtures.password);
    if (!runs_command) {
        printf("scenario:       %s\nclient_id:      %s\nclient_secret:  %s\n",
               lab->state.scenario->name, json_member_text(client, "client_id"),
               json_member_text(client, "client_secret"));
        for (size_t i = 0; i < json_array_size(uris); i++)
            printf("redirect_uri:   %s\n", json_string_value(json_array_get(uris, i)));
    }
    fflush(stdout);
}

static enum exit_status report_results(struct invocation *invocation, const struct runner *runner)
{
    struct strings paths = flag_values(invocation, "report");
    struct error error;
    runner_print_summary(runner);
    for (size_t i = 0; i < paths.count; i++)
        if (!report_file_write(runner, paths.items[i], &error))
            return command_fail(EXIT_FAILED, "%s", error.message);
    if (runner_problem(runner))
        return command_fail(EXIT_FAILED, "%s", runner_problem(runner));
    return runner->tally.failed_musts || runner->tally.incomplete_runs ? EXIT_FAILED : EXIT_DONE;
}

static bool prepare_reports(struct invocation *invocation, const struct runner *runner,
                            struct error *error)
{
    struct strings paths = flag_values(invocation, "report");
    for (size_t i = 0; i < paths.count; i++)
        if (!report_file_prepare(runner, paths.items[i], error))
            return false;
    return true;
}

static enum exit_status run_lab(struct invocation *invocation, struct runner *runner)
{
    struct lab *lab = runner->lab;
    struct config config;
    struct error error;
    if (!prepare_reports(invocation, runner, &error))
        return command_fail(EXIT_FAILED, "%s", error.message);
    if (!load(invocation, lab, &config, &error))
        return command_fail(EXIT_USAGE, "%s", error.message);
    if (!lab_open(lab, &config, runner->queue[0], &invocation->log, &error))
        return command_fail(EXIT_FAILED, "%s", error.message);
    announce(lab, runner->command.count > 0);
    if (runner->command.count)
        runner_start(runner);
    server_run(lab->server);
    return runner->command.count ? report_results(invocation, runner) : EXIT_DONE;
}

static enum exit_status run(struct invocation *invocation)
{
    const char *profile = flag_value(invocation, "profile");
    struct lab lab = {0};
    if (text_equal(profile, "oauth"))
        lab.settings.profile = PROFILE_OAUTH;
    else if (profile && !text_equal(profile, "mcp"))
        return command_fail(EXIT_USAGE, "--profile is mcp or oauth, not \"%.60s\"", profile);
    if (flag_is_set(invocation, "list"))
        return list_scenarios(invocation, lab.settings.profile);
    struct runner runner = {.lab = &lab};
    const char *problem = usage_problem(invocation);
    if (problem || (problem = plan_runs(invocation, &runner)))
        return command_fail(EXIT_USAGE, "%s", problem);
    enum exit_status status = run_lab(invocation, &runner);
    lab_close(&lab);
    return status;
}

const struct command command_lab = {
    .name = "lab",
    .trailing = "CLIENT-COMMAND [ARG...]",
    .summary = "Test an OAuth or MCP client against a throw-away server that can misbehave",
    .examples = "postern lab\n"
                "postern lab --scenario iss-wrong\n"
                "postern lab --all --report lab.xml -- node client.js\n"
                "postern lab --profile oauth --all -- node oauth-client.js\n",
    .flags = flags,
    .run = run,
};
