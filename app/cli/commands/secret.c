/* postern secret set | list | remove */
#include "app/cli/commands.h"
#include "app/cli/configure.h"
#include "app/cli/password_prompt.h"
#include "core/base/memory.h"
#include "store/accounts/users.h"
#include "store/vault/values.h"

#include <errno.h>
#include <unistd.h>

/* Room for the white space around a value of the greatest length. */
#define INPUT_BYTES_MAX (SECRET_BYTES_MAX + 1024)

/* What a value is sealed for, and with. */
struct target {
    struct served service;
    const char *key_file;
};

static enum exit_status find_as_served(struct invocation *invocation, struct target *target)
{
    struct served_list list = {0};
    enum exit_status status = command_find_service(invocation, &list, &target->service);
    target->key_file = list.vault_key_file;
    if (!target->key_file)
        target->key_file =
            vault_default_key_file(&invocation->arena, command_data_directory(invocation));
    return status;
}

/* The server's environment may be another than ours, and so its command or URL. */
static void warn_if_served_otherwise(struct invocation *invocation, const struct served *service)
{
    struct served_list list = {0};
    store_list_services(invocation->store, &invocation->arena, &list);
    for (size_t i = 0; i < list.count; i++)
        if (text_equal(list.items[i].name, service->name) && service->destination &&
            !text_equal(list.items[i].destination, service->destination))
            log_warning(&invocation->log,
                        "\"%s\" was last served with another command or URL, which will not get "
                        "this value. Leave out --config to store it for that one",
                        service->name);
}

/* False if this command cannot tell from the file, which may need serve's flags or variables. */
static bool find_as_configured(struct invocation *invocation, struct target *target)
{
    struct arena *arena = &invocation->arena;
    struct config_options options = configure_options(invocation);
    struct config config;
    struct error error;
    if (!options.file)
        return false;
    if (!config_load(&options, &invocation->log, &config, &error)) {
        log_warning(&invocation->log, "going by what was last served: %s", error.message);
        return false;
    }
    const struct service *service =
        policy_service_named(config.policy, flag_value(invocation, "service"));
    bool found = service && !service->backend.problem;
    if (found) {
        const struct connection_settings *connection = &service->backend.connection;
        const char *names = strings_join(arena, connection_secret_names(arena, connection), " ");
        target->key_file = arena_string(arena, config.policy->vault_key_file);
        target->service = (struct served){
            .name = arena_string(arena, service->name),
            .destination = arena_string(arena, connection->destination),
            .secret_names = strings_split(arena, names),
            .is_upstream = service->backend.kind == BACKEND_HTTP,
        };
        warn_if_served_otherwise(invocation, &target->service);
    }
    policy_release(config.policy);
    return found;
}

static enum exit_status find_target(struct invocation *invocation, struct target *target)
{
    enum exit_status status =
        find_as_configured(invocation, target) ? EXIT_DONE : find_as_served(invocation, target);
    struct strings names = target->service.secret_names;
    if (status != EXIT_DONE || strings_contain(names, invocation->operand))
        return status;
    /* The operand is not repeated, since it may be a value that was typed there by mistake. */
    return command_fail(EXIT_FAILED, "service \"%s\" has no secret of that name; it has: %s",
                        target->service.name,
                        names.count ? strings_join(&invocation->arena, names, ", ") : "none");
}

/* All of standard input, so that a value may have several lines. Absent on failure. */
static struct slice read_value(struct arena *arena)
{
    if (isatty(STDIN_FILENO))
        return slice_of(password_prompt_line(arena, "Value: "));
    char *bytes = arena_new(arena, INPUT_BYTES_MAX);
    size_t length = 0;
    for (ssize_t count = 1; count != 0 && length < INPUT_BYTES_MAX;) {
        count = read(STDIN_FILENO, bytes + length, INPUT_BYTES_MAX - length);
        if (count < 0 && errno != EINTR)
            return SLICE_ABSENT;
        length += count > 0 ? (size_t)count : 0;
    }
    return (struct slice){bytes, length};
}

static enum exit_status set(struct invocation *invocation)
{
    struct target target = {0};
    struct user user;
    struct error error;
    enum exit_status status = find_target(invocation, &target);
    if (status != EXIT_DONE || (status = command_find_user(invocation, &user)) != EXIT_DONE)
        return status;
    const struct vault *vault =
        vault_open(invocation->store, &invocation->arena, target.key_file, &error);
    if (!vault)
        return command_fail(EXIT_FAILED, "%s", error.message);

    struct connection_value secret = {invocation->operand, read_value(&invocation->arena), 0, 0};
    if (!secret.value.data)
        return command_fail(
            EXIT_FAILED,
            "no value was read; a terminal takes less than 4 KiB, so pipe a longer one in");
    if (secret.value.length == INPUT_BYTES_MAX)
        return command_fail(EXIT_USAGE, "the value on standard input is longer than 16 KiB");
    const char *problem = secret_clean(&secret.value, target.service.is_upstream);
    if (problem)
        return command_fail(EXIT_USAGE, "the value on standard input %s", problem);
    struct connection connection = {user.id, target.service.name, target.service.destination};
    enum store_result result = store_connection_put(vault, &connection, &secret, 1, NULL);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "the user \"%s\" is disabled", user.name);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

static const struct flag whose_flags[] = {
    {.name = "user", .value = "NAME", .help = "whose secret it is", .required = true},
    {.name = "service", .value = "S", .help = "the service that gets it", .required = true},
    {0},
};

const struct command command_secret_set = {
    .name = "secret set",
    .operand = "NAME",
    .summary = "Store a user's value for a ${secret:NAME}, read from standard input",
    .examples = "postern secret set token --user alice --service github < token.txt\n",
    .flags = whose_flags,
    .uses_store = true,
    .run = set,
};

static struct connection_filter filter_of(const struct invocation *invocation)
{
    return (struct connection_filter){.user = flag_value(invocation, "user"),
                                      .service = flag_value(invocation, "service")};
}

static enum exit_status list(struct invocation *invocation)
{
    static const struct column columns[] = {
        {"user", false}, {"service", false}, {"kind", false}, {"name", false}, {"created_at", true},
    };
    struct connection_filter filter = filter_of(invocation);
    struct connection_entry *entry = NULL;
    enum store_result result =
        store_list_connections(invocation->store, &invocation->arena, &filter, &entry);
    if (result != STORE_OK)
        return command_store_failed(result);
    json_t *rows = arena_json(&invocation->arena, json_array());
    for (; entry; entry = entry->next)
        json_array_append_new(rows,
                              json_pack("{ss ss ss ss? sI}", "user", entry->user, "service",
                                        entry->service, "kind", entry->kind, "name", entry->name,
                                        "created_at", (json_int_t)entry->created_at));
    command_print_list(invocation, rows, columns, COUNT_OF(columns));
    return EXIT_DONE;
}

static const struct flag list_flags[] = {
    {.name = "user", .value = "NAME", .help = "only this user's"},
    {.name = "service", .value = "S", .help = "only those for this service"},
    {.name = "json", .help = "print JSON"},
    {0},
};

const struct command command_secret_list = {
    .name = "secret list",
    .summary = "List the secrets and upstream logins that users have stored; never their values",
    .examples = "postern secret list --user alice\n",
    .flags = list_flags,
    .uses_store = true,
    .run = list,
};

static enum exit_status remove_secret(struct invocation *invocation)
{
    static const char cause[] = "on the command line";
    struct connection_filter filter = filter_of(invocation);
    filter.name = invocation->operand;
    enum store_result result = store_remove_connections(invocation->store, &filter, cause);
    if (result == STORE_NOT_FOUND && text_equal(filter.name, CONNECTION_OAUTH)) {
        filter.name = NULL;
        filter.kind = CONNECTION_OAUTH;
        result = store_remove_connections(invocation->store, &filter, cause);
    }
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED,
                            "%s has no secret \"%s\" for \"%s\"; see `postern secret list`",
                            filter.user, invocation->operand, filter.service);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

const struct command command_secret_remove = {
    .name = "secret remove",
    .operand = "NAME",
    .summary = "Remove a user's secret or, with the name oauth, their login at the upstream",
    .examples = "postern secret remove token --user alice --service github\n",
    .flags = whose_flags,
    .uses_store = true,
    .run = remove_secret,
};
