/* postern status | reload */
#include "app/cli/commands.h"
#include "app/server/control.h"
#include "core/base/json.h"

#include <stdio.h>

#define FACT_BYTES 2048

/* Prints nothing for NULL. */
static void print_fact(struct arena *arena, const char *label, const char *text)
{
    if (text)
        printf("%-14s %s\n", label, text_visible(arena, text, FACT_BYTES));
}

static bool is_set(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static const char *warning_at(const json_t *reload, size_t index)
{
    return json_string_value(json_array_get(json_object_get(reload, "warnings"), index));
}

static void print_last_reload(struct arena *arena, const json_t *reload)
{
    const char *at = json_member_text(reload, "at");
    const char *text = "none";
    if (is_set(reload, "refused"))
        text = arena_format(arena, "refused at %s UTC: %s", at, json_member_text(reload, "error"));
    else if (at)
        text = arena_format(arena, "applied at %s UTC", at);
    print_fact(arena, "Last reload", text);
    for (size_t i = 0; warning_at(reload, i); i++)
        print_fact(arena, "Warning", warning_at(reload, i));
}

static void print_server(struct arena *arena, const json_t *status)
{
    print_fact(arena, "Server",
               arena_format(arena, "postern %s, %s since %s UTC, process %lld",
                            json_member_text(status, "version"),
                            is_set(status, "stopping") ? "stopping, up" : "running",
                            json_member_text(status, "started_at"),
                            (long long)json_integer_value(json_object_get(status, "pid"))));
    print_fact(arena, "Public URL", json_member_text(status, "public_url"));
    print_fact(arena, "Listening on", json_member_text(status, "listen"));
    const json_t *certificate = json_object_get(status, "certificate");
    print_fact(arena, "Certificate", json_member_text(certificate, "summary"));
    print_fact(arena, "Cure", json_member_text(certificate, "cure"));
    print_fact(arena, "Database", json_member_text(json_object_get(status, "database"), "summary"));
    print_fact(arena, "Configuration", json_member_text(status, "config"));
    print_last_reload(arena, json_object_get(status, "last_reload"));
}

static enum exit_status show_status(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"name", false},     {"state", false}, {"instances", false},
        {"failures", false}, {"url", false},   {"problem", false},
    };
    struct arena *arena = &invocation->arena;
    json_t *status = NULL;
    struct error error;
    enum control_result result =
        control_ask(command_data_directory(invocation), "status", arena, &status, &error);
    if (result == CONTROL_NO_SERVER && flag_is_set(invocation, "json"))
        command_print_json(arena_json(arena, json_pack("{sb}", "running", false)));
    if (result != CONTROL_ANSWERED)
        return command_fail(EXIT_FAILED, "%s", error.message);
    if (flag_is_set(invocation, "json")) {
        command_print_json(status);
    } else {
        print_server(arena, status);
        putchar('\n');
        command_print_list(invocation, json_object_get(status, "services"), columns,
                           COUNT_OF(columns));
    }
    return EXIT_DONE;
}

const struct command command_status = {
    .name = "status",
    .summary = "Show the running server, its services' health and its last reload",
    .examples = "postern status\n"
                "postern status --json\n",
    .flags = json_flag,
    .run = show_status,
};

static enum exit_status reload(struct invocation *invocation)
{
    json_t *outcome = NULL;
    struct error error;
    if (control_ask(command_data_directory(invocation), "reload", &invocation->arena, &outcome,
                    &error) != CONTROL_ANSWERED)
        return command_fail(EXIT_FAILED, "%s", error.message);
    for (size_t i = 0; warning_at(outcome, i); i++)
        command_fail(EXIT_DONE, "warning: %s", warning_at(outcome, i));
    if (is_set(outcome, "refused"))
        return command_fail(EXIT_USAGE,
                            "the reload was refused, and the old configuration stays in force: %s",
                            json_member_text(outcome, "error"));
    const char *file = json_member_text(outcome, "config");
    printf("The configuration was reloaded from %s.\n",
           file ? text_visible(&invocation->arena, file, FACT_BYTES)
                : "the server's command line; it was given no --config");
    return EXIT_DONE;
}

const struct command command_reload = {
    .name = "reload",
    .summary = "Have the running server read its configuration again, and report the outcome",
    .examples = "postern reload\n",
    .run = reload,
};
