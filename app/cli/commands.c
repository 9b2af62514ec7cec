#include "app/cli/commands.h"

#include "app/cli/arguments.h"
#include "app/config/config.h"
#include "app/server/storage.h"
#include "core/base/memory.h"
#include "core/base/suggest.h"

#include <stdio.h>
#include <string.h>

static const struct command *const commands[] = {
    &command_serve,       &command_check,        &command_status,        &command_reload,
    &command_stdio,       &command_user_add,     &command_user_invite,   &command_user_list,
    &command_user_passwd, &command_user_reset,   &command_user_groups,   &command_user_promote,
    &command_user_demote, &command_user_disable, &command_user_enable,   &command_user_remove,
    &command_client_add,  &command_client_list,  &command_client_remove, &command_token_create,
    &command_token_list,  &command_token_revoke, &command_grant_list,    &command_grant_revoke,
    &command_secret_set,  &command_secret_list,  &command_secret_remove, &command_audit,
    &command_key_list,    &command_key_rotate,   &command_backup,        &command_restore,
    &command_doctor,      &command_lab,
};

/* Whether the command's name is `group`, or starts with it and a space. */
static bool is_in_group(const struct command *command, const char *group)
{
    size_t length = strcspn(command->name, " ");
    return !group || slice_is((struct slice){command->name, length}, group);
}

static void print_commands(FILE *out, const char *group)
{
    if (!group)
        fputs("postern puts MCP servers behind OAuth.\n\n", out);
    fputs("Usage: postern COMMAND [OPTION...]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (is_in_group(commands[i], group))
            fprintf(out, "  %-15s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach command takes --help. postern --version prints the version.\n", out);
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

/* "help user add" means "user add --help". */
static struct strings help_after_command(struct arena *arena, struct strings words)
{
    if (words.count < 2 || !asks_for_help(words.items[0]))
        return words;
    const char **moved = arena_array(arena, words.count, sizeof *moved);
    for (size_t i = 0; i < words.count; i++)
        moved[i] = i + 1 < words.count ? words.items[i + 1] : "--help";
    return (struct strings){moved, words.count};
}

static enum exit_status explain_commands(struct arena *arena, struct strings words)
{
    const char *first = words.count ? words.items[0] : NULL;
    if (text_equal(first, "--version")) {
        puts("postern " POSTERN_VERSION);
        return EXIT_DONE;
    }
    bool is_group = !first || asks_for_help(first);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        is_group |= is_in_group(commands[i], first);
    bool wants_help = asks_for_help(first) || (words.count > 1 && asks_for_help(words.items[1]));
    if (is_group && (wants_help || words.count < 2)) {
        print_commands(wants_help ? stdout : stderr, asks_for_help(first) ? NULL : first);
        return wants_help ? EXIT_DONE : EXIT_USAGE;
    }
    struct suggestion suggestion = {
        .typed = strings_join(arena, (struct strings){words.items, is_group ? 2 : 1}, " ")};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        suggestion_consider(&suggestion, commands[i]->name);
    if (suggestion.nearest)
        return command_fail(EXIT_USAGE, "unknown command \"%s\"; did you mean \"%s\"?",
                            suggestion.typed, suggestion.nearest);
    return command_fail(EXIT_USAGE, "unknown command \"%s\"; see postern --help", suggestion.typed);
}

static const char *configured(struct invocation *invocation, const char *key)
{
    return config_peek(&invocation->arena, flag_value(invocation, "config"), key, &invocation->log);
}

/*
 * A mistyped --data must not create a database: its empty list or its rotated key would be mistaken
 * for that of the real one.
 */
static bool open_store(struct invocation *invocation, const char *directory, struct error *error)
{
    if (!invocation->command->may_create_store &&
        !storage_exists(directory, invocation->database, error))
        return false;
    bool makes_vault_key = invocation->database && !configured(invocation, "vaultKeyFile");
    invocation->store = storage_open(directory, invocation->database, makes_vault_key,
                                     &invocation->clock, &invocation->log, error);
    return invocation->store != NULL;
}

static enum exit_status run(struct invocation *invocation, struct strings words)
{
    struct error error;
    if (!arguments_parse(invocation, words, &error))
        return command_fail(EXIT_USAGE, "%s; see postern %s --help", error.message,
                            invocation->command->name);
    if (flag_is_set(invocation, "help")) {
        arguments_print_help(&invocation->arena, invocation->command);
        return EXIT_DONE;
    }
    const char *directory = command_data_directory(invocation);
    if (!directory)
        return command_fail(EXIT_USAGE, "there is no home directory to keep data in; give --data");
    if (!(invocation->database = flag_value(invocation, "database")))
        invocation->database = configured(invocation, "database");
    if (invocation->command->uses_store && !open_store(invocation, directory, &error))
        return command_fail(EXIT_FAILED, "%s", error.message);
    enum exit_status status = invocation->command->run(invocation);
    store_close(invocation->store);
    log_stop_thread(&invocation->log);
    return status;
}

/* Takes the command's name off `words`. */
static const struct command *find_command(struct arena *arena, struct strings *words)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        size_t length = strchr(commands[i]->name, ' ') ? 2 : 1;
        struct strings first = {words->items, length};
        if (words->count >= length &&
            text_equal(strings_join(arena, first, " "), commands[i]->name)) {
            *words = (struct strings){words->items + length, words->count - length};
            return commands[i];
        }
    }
    return NULL;
}

enum exit_status commands_run(struct strings words)
{
    struct invocation invocation = {0};
    words =
        help_after_command(&invocation.arena, arguments_after_command(&invocation.arena, words));
    invocation.command = find_command(&invocation.arena, &words);
    enum exit_status status =
        invocation.command ? run(&invocation, words) : explain_commands(&invocation.arena, words);
    arena_free(&invocation.arena);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        return command_fail(EXIT_FAILED, "cannot write the output: %m");
    return status;
}
