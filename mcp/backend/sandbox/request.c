#include "mcp/backend/sandbox/request.h"

#include <stdlib.h>
#include <string.h>

/* Followed by a letter for the field, "=" and the text. */
#define VARIABLE_PREFIX "POSTERN_SANDBOX_"

void sandbox_list_add(struct arena *arena, struct strings *list, const char *text)
{
    const char **items = arena_array(arena, list->count + 1, sizeof *items);
    for (size_t i = 0; i < list->count; i++)
        items[i] = list->items[i];
    items[list->count] = text;
    *list = (struct strings){items, list->count + 1};
}

const char *sandbox_request_get(const struct sandbox_request *request, enum sandbox_field field)
{
    return request->fields[field].count ? request->fields[field].items[0] : NULL;
}

void sandbox_request_add(struct arena *arena, struct sandbox_request *request,
                         enum sandbox_field field, const char *text)
{
    if (text)
        sandbox_list_add(arena, &request->fields[field], text);
}

static const char *expand(struct arena *arena, struct user_text text, const char *user)
{
    return user || text.parts.count < 2 ? user_text_expand(arena, text, user) : NULL;
}

/* "PATH", "--root=PATH" or "/A,/B". A bare ${user} is a name, though a folder may have it too. */
static void add_named(struct arena *arena, struct sandbox_request *request,
                      struct user_text argument, const char *user, bool has_base)
{
    const char *word = expand(arena, argument, user);
    if (!word || (argument.parts.count > 1 && !strchr(argument.parts.items[0], '/')))
        return;
    if (word[0] == '-')
        word = strchr(word, '=') ? strchr(word, '=') + 1 : "";
    for (const char *comma; word[0] == '/' && (comma = strstr(word, ",/")); word = comma + 1)
        sandbox_request_add(arena, request, SANDBOX_NAMED,
                            arena_text(arena, (struct slice){word, (size_t)(comma - word)}));
    if (word[0] == '/' || (*word && has_base))
        sandbox_request_add(arena, request, SANDBOX_NAMED, word);
}

static const char *search_path(struct arena *arena, const struct backend_settings *settings,
                               const char *user)
{
    for (size_t i = 0; i < settings->environment_count; i++)
        if (text_equal(settings->environment[i].name, "PATH"))
            return user_text_expand(arena, settings->environment[i].value, user);
    return getenv("PATH");
}

struct sandbox_request
sandbox_request_for(struct arena *arena, const struct backend_settings *settings, const char *user)
{
    const struct sandbox_settings *sandbox = &settings->sandbox;
    const struct user_text *arguments = settings->arguments;
    struct sandbox_request request = {{
        [SANDBOX_PRIVATE_FOLDERS] = sandbox->private_folders,
        [SANDBOX_PRIVATE_FILES] = sandbox->private_files,
        [SANDBOX_WRITABLE] = sandbox->writable,
    }};
    sandbox_request_add(arena, &request, SANDBOX_COMMAND,
                        user_text_expand(arena, arguments[0], user));
    sandbox_request_add(arena, &request, SANDBOX_SEARCH_PATH, search_path(arena, settings, user));
    sandbox_request_add(arena, &request, SANDBOX_OFFLINE, sandbox->offline ? "yes" : NULL);
    sandbox_request_add(arena, &request,
                        sandbox->directory_is_implied ? SANDBOX_IMPLIED_DIRECTORY
                                                      : SANDBOX_DIRECTORY,
                        expand(arena, settings->directory, user));
    /* With a user's cwd left out, a relative path would start from our own directory. */
    bool has_base = user || settings->directory.parts.count < 2;
    /* What follows Python's -m is a module, whose code must not become writable. */
    for (size_t i = 1; i < settings->argument_count; i++)
        if (!text_equal(user_text_expand(arena, arguments[i - 1], user), "-m"))
            add_named(arena, &request, arguments[i], user, has_base);
    for (size_t i = 0; i < sandbox->read_count; i++)
        sandbox_request_add(arena, &request, SANDBOX_READ, expand(arena, sandbox->read[i], user));
    for (size_t i = 0; i < sandbox->write_count; i++)
        sandbox_request_add(arena, &request, SANDBOX_WRITE, expand(arena, sandbox->write[i], user));
    return request;
}

struct strings sandbox_request_to_variables(struct arena *arena,
                                            const struct sandbox_request *request)
{
    struct strings variables = {0};
    for (int field = 0; field < SANDBOX_FIELD_COUNT; field++)
        for (size_t i = 0; i < request->fields[field].count; i++)
            sandbox_list_add(arena, &variables,
                             arena_format(arena, VARIABLE_PREFIX "%c=%s", 'A' + field,
                                          request->fields[field].items[i]));
    return variables;
}

bool sandbox_request_from_variables(struct arena *arena, char *const *environment,
                                    struct sandbox_request *request)
{
    *request = (struct sandbox_request){0};
    for (; *environment; environment++) {
        if (!slice_starts_with(slice_of(*environment), VARIABLE_PREFIX))
            continue;
        const char *rest = *environment + strlen(VARIABLE_PREFIX);
        if (rest[0] >= 'A' && rest[0] < 'A' + SANDBOX_FIELD_COUNT && rest[1] == '=')
            sandbox_request_add(arena, request, (enum sandbox_field)(rest[0] - 'A'), rest + 2);
    }
    return request->fields[SANDBOX_COMMAND].count > 0;
}
