#include "app/config/expand.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define USER_VARIABLE "${user}"
#define SECRET_OPENING "${secret:"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define VARIABLE_CHARACTERS CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789"

static const char *look_up(const struct expansion *expansion, const char *name)
{
    for (size_t i = 0; i < expansion->variables.count; i++)
        if (text_equal(expansion->variables.items[i].name, name))
            return expansion->variables.items[i].value;
    return getenv(name);
}

/* VS Code would prompt for an input; here "api-key" comes from the variable API_KEY. */
static const char *variable_for_input(struct arena *arena, const char *input)
{
    char *name = arena_string(arena, input);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(isalnum((unsigned char)*letter) ? toupper((unsigned char)*letter) : '_');
    return name;
}

/* An input named "path" or "user" does not mean these. */
static bool is_set_by_login(struct arena *arena, const char *name)
{
    return strings_contain(strings_split(arena, "PATH HOME USER SHELL LANG TERM PWD"), name);
}

static void set_problem(struct expansion *expansion, const char *problem)
{
    if (!expansion->problem)
        expansion->problem = problem;
}

static struct slice find_default(struct slice inputs, const char *id)
{
    struct slice input;
    for (struct slice rest = span_inside(inputs); span_next_element(&rest, &input);)
        if (span_is(span_get(input, "id"), id))
            return span_get(input, "default");
    return SLICE_ABSENT;
}

/* The default is the file's own text, so it may hold variables. */
static const char *default_of_input(struct expansion *expansion, const char *id)
{
    if (!expansion->reader || expansion->in_default)
        return NULL;
    struct slice root = expansion->reader->root;
    struct slice given = find_default(span_get(root, "inputs"), id);
    if (!given.data)
        given = find_default(span_get(span_get(root, "mcp"), "inputs"), id);
    const char *text = span_type(given) == SPAN_NUMBER ? arena_text(expansion->arena, given)
                                                       : span_text(expansion->arena, given);
    if (!text)
        return NULL;
    expansion->in_default = true;
    struct strings parts = expand_text(expansion, text).parts;
    expansion->in_default = false;
    if (parts.count > 1)
        set_problem(expansion, "the default of an input cannot hold ${user}");
    return parts.items[0];
}

static const char *contents_of_file(struct expansion *expansion, const char *path)
{
    struct error failure;
    path = reader_resolve_path(expansion->reader, path);
    struct slice text = reader_load_secret(expansion->reader, path, &failure);
    if (text.data && text_is_valid(text))
        return arena_text(expansion->arena, slice_trim(text));
    set_problem(expansion, text.data ? arena_format(expansion->arena, "%s is not text", path)
                                     : arena_string(expansion->arena, failure.message));
    return NULL;
}

static const char *value_of(struct expansion *expansion, struct slice reference)
{
    char *written = arena_text(expansion->arena, reference);
    char *fallback = strstr(written, ":-");
    if (fallback)
        *fallback = '\0';
    const char *name = written;
    if (text_equal(name, "workspaceFolder"))
        return expansion->workspace;
    if (text_equal(name, "workspaceFolderBasename") && expansion->workspace)
        return basename(expansion->workspace);
    if (slice_starts_with(slice_of(name), "file:") && expansion->reader)
        return contents_of_file(expansion, name + strlen("file:"));
    if (text_equal(name, "/") || text_equal(name, "pathSeparator"))
        return "/";
    if (text_equal(name, "userHome"))
        name = "HOME";
    else if (slice_starts_with(slice_of(name), "env:"))
        name += strlen("env:");
    else if (slice_starts_with(slice_of(name), "input:"))
        name += strlen("input:");

    const char *value = look_up(expansion, name);
    const char *input = slice_starts_with(reference, "input:") ? name : NULL;
    if (!value && input)
        value = look_up(expansion, name = variable_for_input(expansion->arena, input));
    if (fallback && (!value || !*value))
        return fallback + strlen(":-");
    if (input && (!value || is_set_by_login(expansion->arena, name))) {
        const char *by_default = default_of_input(expansion, input);
        value = by_default ? by_default : value;
    }
    if (!value)
        set_problem(expansion,
                    arena_format(expansion->arena,
                                 "${%s} needs the environment variable %s, which is not set",
                                 written, name));
    return value;
}

/* The length of the "${" or "{" that opens a variable at `text`, or 0. */
static size_t opening_length(const struct expansion *expansion, const char *text)
{
    if (strncmp(text, "${", 2) == 0)
        return 2;
    return expansion->is_opencode && (strncmp(text, "{env:", strlen("{env:")) == 0 ||
                                      strncmp(text, "{file:", strlen("{file:")) == 0);
}

/* The name will be logged, so it has to be a variable's and not the end of a password. */
static void note_bare_name(struct expansion *expansion, const char *text)
{
    char *name =
        arena_text(expansion->arena, (struct slice){text, strspn(text, VARIABLE_CHARACTERS)});
    bool is_capitals = strspn(name, CAPITALS) && !name[strspn(name, CAPITALS "0123456789")];
    if (is_capitals || look_up(expansion, name))
        expansion->bare_name = name;
}

/* ${secret:-TEXT} is the variable "secret", with a default. */
static bool is_secret(const char *text)
{
    return strncmp(text, SECRET_OPENING, strlen(SECRET_OPENING)) == 0 &&
           text[strlen(SECRET_OPENING)] != '-' && strchr(text, '}');
}

/* With `next_secret`, stops at a secret or at the end, and sets it to that place. */
static struct user_text expand(struct expansion *expansion, const char *text, bool only_user,
                               const char **next_secret)
{
    const char **parts =
        arena_array(expansion->arena, strlen(text) / strlen(USER_VARIABLE) + 1, sizeof *parts);
    size_t count = 0;
    struct buffer part = {0};
    while (*text && !(next_secret && is_secret(text))) {
        const char *end = NULL;
        size_t opening = only_user ? 0 : opening_length(expansion, text);
        if (strncmp(text, USER_VARIABLE, strlen(USER_VARIABLE)) == 0) {
            parts[count++] = arena_text(expansion->arena, buffer_slice(&part));
            buffer_wipe(&part);
            expansion->needs_user = true;
            text += strlen(USER_VARIABLE);
        } else if (!only_user && strncmp(text, "$${", 3) == 0) {
            buffer_append_text(&part, "${");
            text += 3;
        } else if (opening && is_secret(text)) {
            end = strchr(text, '}') + 1;
            expansion->stray_secret =
                arena_format(expansion->arena, "%.*s works only in \"env\" and \"headers\"",
                             (int)(end - text), text);
            set_problem(expansion, expansion->stray_secret);
            text = end;
        } else if (opening && (end = strchr(text, '}'))) {
            struct slice reference = {text + opening, (size_t)(end - text) - opening};
            buffer_append_text(&part, value_of(expansion, reference));
            text = end + 1;
        } else {
            if (*text == '$')
                note_bare_name(expansion, text + 1);
            buffer_append_byte(&part, *text++);
        }
    }
    parts[count++] = arena_text(expansion->arena, buffer_slice(&part));
    buffer_wipe(&part);
    if (next_secret)
        *next_secret = text;
    return (struct user_text){{parts, count}};
}

struct user_text expand_text(struct expansion *expansion, const char *text)
{
    return expand(expansion, text, false, NULL);
}

struct user_text expand_user_only(struct expansion *expansion, const char *text)
{
    return expand(expansion, text, true, NULL);
}

struct user_pair expand_pair(struct expansion *expansion, const char *name, const char *text)
{
    struct user_pair pair = {.name = name, .value = expand(expansion, text, false, &text)};
    for (const struct secret_use **tail = &pair.secrets; *text;) {
        const char *start = text + strlen(SECRET_OPENING);
        size_t length = strcspn(start, "}");
        struct secret_use *use = arena_new(expansion->arena, sizeof *use);
        use->name = arena_text(expansion->arena, (struct slice){start, length});
        use->after = expand(expansion, start + length + 1, false, &text);
        *tail = use;
        tail = &use->next;
    }
    return pair;
}
