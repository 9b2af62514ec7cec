#include "mcp/backend/channel/command.h"

#include "core/base/memory.h"
#include "mcp/backend/channel/keeper.h"
#include "mcp/backend/channel/user_folders.h"
#include "mcp/backend/sandbox/homes.h"
#include "mcp/backend/sandbox/landlock.h"

#include <stdlib.h>

#define USER_VARIABLE "POSTERN_USER"

/* All that a child inherits. Anything else of ours may be a secret. */
static const struct {
    const char *name;
    bool of_account; /* describes our account, and so is wrong under runAs */
} inherited[] = {
    {"PATH", false}, {"LANG", false}, {"LC_ALL", false}, {"TZ", false},    {"TERM", false},
    {"HOME", true},  {"USER", true},  {"LOGNAME", true}, {"TMPDIR", true}, {"SHELL", true},
};

char **command_arguments(struct arena *arena, const struct backend_settings *settings,
                         const struct principal *principal)
{
    const char *user = principal ? principal->user_name : NULL;
    const char *directory = user_text_expand(arena, settings->directory, user);
    const char *leading[] = {"postern", KEEPER_COMMAND, settings->run_as ? settings->run_as : "",
                             directory ? directory : ""};

    char **arguments =
        arena_array(arena, COUNT_OF(leading) + settings->argument_count + 1, sizeof(*arguments));
    char **next = arguments;
    for (size_t i = 0; i < COUNT_OF(leading); i++)
        *next++ = arena_string(arena, leading[i]);
    for (size_t i = 0; i < settings->argument_count; i++) {
        char *argument = user_text_expand(arena, settings->arguments[i], user);
        *next++ = argument ? argument : arena_string(arena, "");
    }
    return arguments;
}

static bool is_configured(const struct backend_settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->environment_count; i++) {
        if (text_equal(settings->environment[i].name, name))
            return true;
    }
    return false;
}

static char *variable(struct arena *arena, const char *name, const char *value)
{
    return arena_format(arena, KEEPER_VARIABLE_PREFIX "%s=%s", name, value ? value : "");
}

/* The keeper sets these two for a sandbox. */
static bool is_replaced(const struct backend_settings *settings, const char *name)
{
    return settings->sandbox.enabled && (text_equal(name, "HOME") || text_equal(name, "TMPDIR"));
}

static struct strings sandbox_variables(struct arena *arena, const char *data_directory,
                                        const struct backend_settings *settings,
                                        const struct principal *principal)
{
    if (!settings->sandbox.enabled)
        return (struct strings){0};
    struct sandbox_request request =
        sandbox_request_for(arena, settings, principal ? principal->user_name : NULL);
    struct error ignored; /* the keeper refuses a version of 0 */
    sandbox_request_add(arena, &request, SANDBOX_ABI,
                        arena_format(arena, "%d", landlock_abi(&ignored)));
    homes_choose(arena, &request, data_directory, settings, principal);
    return sandbox_request_to_variables(arena, &request);
}

char **command_environment(struct arena *arena, const char *data_directory,
                           const struct backend_settings *settings,
                           const struct principal *principal, const char *const *secrets)
{
    struct strings sandbox = sandbox_variables(arena, data_directory, settings, principal);
    size_t most = COUNT_OF(inherited) + settings->environment_count + user_folders_count(settings);
    char **variables = arena_array(arena, most + sandbox.count + 3, sizeof(*variables));
    char **next = variables;
    for (size_t i = 0; i < sandbox.count; i++)
        *next++ = arena_string(arena, sandbox.items[i]);
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        const char *value = getenv(inherited[i].name);
        if (value && !is_configured(settings, inherited[i].name) &&
            !is_replaced(settings, inherited[i].name) &&
            !(settings->run_as && inherited[i].of_account))
            *next++ = variable(arena, inherited[i].name, value);
    }
    const char *user = principal ? principal->user_name : NULL;
    for (size_t i = 0; i < settings->environment_count; i++) {
        const struct user_pair *pair = &settings->environment[i];
        if (!text_equal(pair->name, USER_VARIABLE))
            *next++ =
                variable(arena, pair->name, user_pair_expand(arena, settings, pair, user, secrets));
    }
    if (principal)
        *next++ = variable(arena, USER_VARIABLE, principal_name(arena, principal));
    if (user)
        next = user_folders_list(arena, settings, user, next);

    /* For the keeper alone, which needs the libraries that we do. */
    const char *libraries = getenv("LD_LIBRARY_PATH");
    if (libraries)
        *next = arena_format(arena, "LD_LIBRARY_PATH=%s", libraries);
    return variables;
}
