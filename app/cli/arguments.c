#include "app/cli/arguments.h"

#include "core/base/memory.h"
#include "core/base/suggest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct given_flag {
    const struct flag *flag;
    const char *value;
    struct given_flag *next; /* given earlier */
};

static const struct flag common_flags[] = {
    {.name = "data",
     .value = "DIR",
     .help = "the data directory (default postern/ in $XDG_STATE_HOME or ~/.local/state)",
     .variable = "POSTERN_DATA"},
    {.name = "database",
     .value = "URL",
     .help = "keep the data in PostgreSQL (postgresql://...), and only keys in --data",
     .variable = "POSTERN_DATABASE"},
    {.name = "config", .value = "FILE", .help = "the configuration", .variable = "POSTERN_CONFIG"},
    {.name = "help", .help = "show this"},
};

/* Walks the command's own flags and then the common ones. Starts from NULL and ends with it. */
static const struct flag *next_flag(const struct command *command, const struct flag *flag)
{
    if (flag == &common_flags[COUNT_OF(common_flags) - 1])
        return NULL;
    flag = flag ? flag + 1 : command->flags;
    return flag && flag->name ? flag : common_flags;
}

static const struct flag *find_flag(const struct command *command, const char *name)
{
    const struct flag *flag = next_flag(command, NULL);
    while (flag && !text_equal(flag->name, name))
        flag = next_flag(command, flag);
    return flag;
}

const char *flag_value(const struct invocation *invocation, const char *name)
{
    for (const struct given_flag *given = invocation->flags; given; given = given->next)
        if (text_equal(given->flag->name, name))
            return given->value;
    const struct flag *flag = find_flag(invocation->command, name);
    const char *value = flag && flag->variable ? getenv(flag->variable) : NULL;
    return value && *value ? value : NULL;
}

struct strings flag_values(struct invocation *invocation, const char *name)
{
    size_t count = 0;
    for (const struct given_flag *given = invocation->flags; given; given = given->next)
        count += text_equal(given->flag->name, name);
    if (!count)
        return strings_split(&invocation->arena, flag_value(invocation, name));
    const char **values = arena_array(&invocation->arena, count, sizeof *values);
    size_t place = count;
    for (const struct given_flag *given = invocation->flags; given; given = given->next)
        if (text_equal(given->flag->name, name))
            values[--place] = given->value;
    return (struct strings){values, count};
}

bool flag_is_set(const struct invocation *invocation, const char *name)
{
    return flag_value(invocation, name) != NULL;
}

struct strings arguments_after_command(struct arena *arena, struct strings words)
{
    size_t leading = 0;
    while (leading < words.count && (slice_starts_with(slice_of(words.items[leading]), "--data") ||
                                     slice_starts_with(slice_of(words.items[leading]), "--config")))
        leading += strchr(words.items[leading], '=') ? 1 : 2;
    if (!leading || leading >= words.count)
        return words;
    size_t end = leading;
    while (end < words.count && words.items[end][0] != '-')
        end++;
    const char **moved = arena_array(arena, words.count, sizeof *moved);
    for (size_t i = 0; i < words.count; i++)
        moved[i] = words.items[i < end ? (i + leading) % end : i];
    return (struct strings){moved, words.count};
}

static bool refuse_unknown_flag(const struct command *command, const char *word, const char *name,
                                struct error *error)
{
    struct suggestion suggestion = {.typed = name};
    for (const struct flag *flag = NULL; (flag = next_flag(command, flag));)
        suggestion_consider(&suggestion, flag->name);
    if (suggestion.nearest)
        return error_set(error, "unknown option %s (did you mean --%s?)", word, suggestion.nearest);
    return error_set(error, "unknown option %s", word);
}

/* Reads "--name", "--name=value" or "--name value", advancing `place` past a separate value. */
static bool parse_flag(struct invocation *invocation, struct strings words, size_t *place,
                       struct error *error)
{
    char *word = arena_string(&invocation->arena, words.items[*place]);
    char *equals = strchr(word, '=');
    const char *value = equals ? equals + 1 : NULL;
    if (equals)
        *equals = '\0';
    const char *name = text_equal(word, "-h") ? "help" : word + strspn(word, "-");
    const struct flag *flag = find_flag(invocation->command, name);
    if (!flag)
        return refuse_unknown_flag(invocation->command, word, name, error);
    if (!flag->value && value)
        return error_set(error, "--%s takes no value", name);
    if (flag->value && !value && *place + 1 < words.count &&
        !slice_starts_with(slice_of(words.items[*place + 1]), "--"))
        value = words.items[++*place];
    if (flag->value && (!value || !*value))
        return error_set(error, "--%s needs a value, %s", name, flag->value);
    for (const struct given_flag *given = invocation->flags; given; given = given->next)
        if (given->flag == flag && !flag->repeatable)
            return error_set(error, "--%s is given twice", name);

    struct given_flag *given = arena_new(&invocation->arena, sizeof *given);
    *given = (struct given_flag){flag, value ? value : "", invocation->flags};
    invocation->flags = given;
    return true;
}

static bool check_complete(const struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    if (command->operand && !invocation->operand)
        return error_set(error, "%s is missing", command->operand);
    for (const struct flag *flag = NULL; (flag = next_flag(command, flag));)
        if (flag->required && !flag_is_set(invocation, flag->name))
            return error_set(error, "--%s is missing", flag->name);
    return true;
}

bool arguments_parse(struct invocation *invocation, struct strings words, struct error *error)
{
    const struct command *command = invocation->command;
    bool takes_flags = true;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (takes_flags && text_equal(word, "--")) {
            takes_flags = false;
            if (!command->trailing)
                continue;
            invocation->trailing = (struct strings){words.items + i + 1, words.count - i - 1};
            if (!invocation->trailing.count)
                return error_set(error, "-- must be followed by %s", command->trailing);
            break;
        }
        if (takes_flags && word[0] == '-' && word[1]) {
            if (!parse_flag(invocation, words, &i, error))
                return false;
        } else if (command->operand && !invocation->operand) {
            invocation->operand = word;
        } else {
            return error_set(error, "unexpected \"%s\"%s", word,
                             command->trailing ? " (a command goes after --)" : "");
        }
    }
    return flag_is_set(invocation, "help") || check_complete(invocation, error);
}

static const char *spelling_of(struct arena *arena, const struct flag *flag)
{
    return arena_format(arena, "--%s%s%s", flag->name, flag->value ? " " : "",
                        flag->value ? flag->value : "");
}

void arguments_print_help(struct arena *arena, const struct command *command)
{
    printf("Usage: postern %s", command->name);
    if (command->operand)
        printf(" %s", command->operand);
    for (const struct flag *flag = NULL; (flag = next_flag(command, flag));)
        if (flag->required)
            printf(" %s", spelling_of(arena, flag));
    printf(" [OPTION...]");
    if (command->trailing)
        printf(" [-- %s]", command->trailing);
    printf("\n\n%s\n\nOptions:\n", command->summary);
    for (const struct flag *flag = NULL; (flag = next_flag(command, flag));) {
        printf("  %-24s %s%s\n", spelling_of(arena, flag), flag->help,
               flag->repeatable ? " (repeatable)" : "");
        if (flag->variable)
            printf("  %-24s or $%s\n", "", flag->variable);
    }
    if (!command->examples)
        return;
    puts("\nExamples:");
    struct slice line;
    for (struct slice rest = slice_of(command->examples); slice_next(&rest, '\n', &line);)
        if (line.length)
            printf("  %s\n", arena_text(arena, slice_trim(line)));
}
