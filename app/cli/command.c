/* What several commands need. */
#include "app/cli/command.h"

#include "core/policy/scope.h"
#include "store/accounts/users.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const struct flag json_flag[] = {{.name = "json", .help = "print JSON"}, {0}};

const char *command_data_directory(struct invocation *invocation)
{
    const char *given = flag_value(invocation, "data");
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (given)
        return given;
    /* The XDG Base Directory Specification has a relative path ignored. */
    if (state && state[0] == '/')
        return arena_format(&invocation->arena, "%s/postern", state);
    const struct passwd *account = home && *home ? NULL : getpwuid(getuid());
    if (account)
        home = account->pw_dir;
    return home && *home ? arena_format(&invocation->arena, "%s/.local/state/postern", home) : NULL;
}

enum exit_status command_fail(enum exit_status status, const char *format, ...)
{
    char message[2048] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    struct buffer visible = {0};
    text_append_visible(&visible, slice_of(message));
    fprintf(stderr, "postern: %s\n", buffer_text(&visible));
    buffer_free(&visible);
    return status;
}

enum exit_status command_store_failed(enum store_result result)
{
    /* The outcome of a failed commit may be unknown. The store has logged what it knows. */
    if (result != STORE_BUSY)
        return command_fail(EXIT_FAILED, "the database failed");
    return command_fail(EXIT_FAILED, "nothing was changed: another process holds the database's "
                                     "write lock, or the database is away");
}

enum exit_status command_find_user(struct invocation *invocation, struct user *user)
{
    const char *name = flag_value(invocation, "user");
    enum store_result result = store_find_user(invocation->store, &invocation->arena, name, user);
    if (result == STORE_NOT_FOUND)
        return command_fail(EXIT_FAILED, "there is no user \"%s\"", name);
    return result == STORE_OK ? EXIT_DONE : command_store_failed(result);
}

enum exit_status command_find_service(struct invocation *invocation, struct served_list *list,
                                      struct served *service)
{
    struct arena *arena = &invocation->arena;
    const char *name = flag_value(invocation, "service");
    enum store_result result = store_list_services(invocation->store, arena, list);
    if (result != STORE_OK)
        return command_store_failed(result);
    if (!list->count)
        return command_fail(EXIT_FAILED, "no service is known in %s; run postern serve there once",
                            command_data_directory(invocation));
    const char **names = arena_array(arena, list->count, sizeof *names);
    for (size_t i = 0; i < list->count; i++) {
        *service = list->items[i];
        names[i] = service->name;
        if (text_equal(service->name, name))
            return EXIT_DONE;
    }
    return command_fail(EXIT_FAILED, "there is no service \"%s\"; the services are: %s", name,
                        strings_join(arena, (struct strings){names, list->count}, ", "));
}

enum exit_status command_service_and_scope(struct invocation *invocation, struct served *service,
                                           const char **scope)
{
    struct arena *arena = &invocation->arena;
    *service = (struct served){0};
    enum exit_status status = command_find_service(invocation, &(struct served_list){0}, service);
    if (status != EXIT_DONE)
        return status;
    struct strings asked = strings_split(arena, flag_value(invocation, "scope"));
    for (size_t i = 0; i < asked.count; i++)
        if (!strings_contain(service->scopes, asked.items[i]))
            return command_fail(EXIT_USAGE, "service \"%s\" has no scope \"%s\"; it has: %s",
                                service->name, asked.items[i],
                                strings_join(arena, service->scopes, " "));
    const struct service *rules = service->rules;
    scope_set chosen = scope_parse(rules, strings_join(arena, asked, " "));
    *scope =
        scope_names(arena, rules, chosen ? scope_with_implied(rules, chosen) : scope_reads(rules));
    return EXIT_DONE;
}
