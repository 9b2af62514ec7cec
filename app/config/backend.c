#include "app/config/backend.h"

#include "app/config/connection.h"
#include "app/config/project.h"
#include "app/config/sandbox.h"
#include "core/base/memory.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct backend_settings backend_defaults(void)
{
    /* A first `npx -y` downloads for minutes, and killing it would lose the download. */
    return (struct backend_settings){
        .kind = BACKEND_NOTES, .start_seconds = 180, .call_seconds = 600, .idle_seconds = 900};
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* `project` is the folder that a relative command starts from, if it has no "cwd"; or NULL. */
static const char *missing_command(struct arena *arena, const struct backend_settings *backend,
                                   const char *project)
{
    const char *command = user_text_expand(arena, backend->arguments[0], NULL);
    const char *search = getenv("PATH");
    if (backend->arguments[0].parts.count > 1 ||
        (strchr(command, '/') && backend->directory.parts.count && !project))
        return NULL;
    if (project && strchr(command, '/') && command[0] != '/')
        command = arena_format(arena, "%s/%s", project, command);
    if (strchr(command, '/'))
        return is_program(command)
                   ? NULL
                   : arena_format(arena, "\"%s\" is not an executable file", command);
    for (size_t i = 0; i < backend->environment_count; i++)
        if (text_equal(backend->environment[i].name, "PATH"))
            search = user_text_expand(arena, backend->environment[i].value, NULL);
    struct slice folder;
    for (struct slice rest = slice_of(search); slice_next(&rest, ':', &folder);)
        if (is_program(arena_format(arena, "%s/%s", arena_text(arena, folder), command)))
            return NULL;
    return arena_format(arena, "the command \"%s\" is not in PATH (%s)%s", command,
                        search ? search : "unset",
                        strchr(command, ' ') ? "; its arguments belong in \"args\"" : "");
}

static bool is_upstream(struct arena *arena, const char *text)
{
    struct url url;
    return url_parse(arena, text, &url) &&
           (text_equal(url.scheme, "http") || text_equal(url.scheme, "https"));
}

bool backend_from_command_line(struct arena *arena, struct strings command, const char *upstream,
                               struct backend_settings *backend, struct error *error)
{
    if (upstream) {
        backend->kind = BACKEND_HTTP;
        backend->url = arena_string(arena, upstream);
        return is_upstream(arena, upstream) ||
               error_set(error, "--upstream takes a URL such as http://127.0.0.1:9000/mcp");
    }
    struct expansion expansion = {.arena = arena};
    struct user_text *arguments = arena_array(arena, command.count, sizeof *arguments);
    for (size_t i = 0; i < command.count; i++)
        arguments[i] = expand_user_only(&expansion, command.items[i]);
    backend->kind = BACKEND_STDIO;
    backend->arguments = arguments;
    backend->argument_count = command.count;
    backend->needs_user = expansion.needs_user;
    const char *problem = missing_command(arena, backend, NULL);
    return !problem || error_set(error, "%s", problem);
}

/* People write "PORT": 3000 and "DEBUG": true where a program takes text. */
static bool read_word(struct reader *reader, const struct item *item, void *target)
{
    enum span_type type = span_type(item->value);
    bool is_bare = type == SPAN_NUMBER || type == SPAN_TRUE || type == SPAN_FALSE;
    const char *word =
        is_bare ? arena_text(reader->arena, item->value) : span_text(reader->arena, item->value);
    *(const char **)target = word ? word : "";
    return word || reader_fail(reader, item->value, "\"%s\" takes text in quotes", item->name);
}

/* Gemini CLI and shells replace a bare $NAME. postern cannot, since it may be meant literally. */
static void warn_of_bare_name(struct reader *reader, struct slice at,
                              const struct expansion *expansion)
{
    if (expansion->bare_name)
        reader_warn(reader, at, "$%s is passed on as it is written; for its value, write ${%s}",
                    expansion->bare_name, expansion->bare_name);
}

static struct user_text expand_setting(struct reader *reader, struct slice at,
                                       struct expansion *expansion, const char *text)
{
    expansion->bare_name = NULL;
    struct user_text expanded = expand_text(expansion, text);
    warn_of_bare_name(reader, at, expansion);
    return expanded;
}

/* The variables of envFile come first, so that "env" overrides them. */
static bool read_pairs(struct reader *reader, const struct item *object,
                       struct expansion *expansion, size_t inherited,
                       const struct user_pair **pairs, size_t *count)
{
    struct item *members = NULL;
    size_t member_count = 0;
    if (object->name && !reader_members(reader, object, &members, &member_count))
        return false;
    struct user_pair *list = arena_array(reader->arena, inherited + member_count, sizeof *list);
    *pairs = list;
    for (const struct variable *variable = expansion->variables.items;
         variable && variable < expansion->variables.items + inherited; variable++)
        if (!span_get(object->value, variable->name).data)
            list[(*count)++] = (struct user_pair){variable->name, {{&variable->value, 1}}, NULL};
    for (const struct item *member = members; member && member < members + member_count; member++) {
        const char *value = NULL;
        if (span_type(member->value) == SPAN_NULL)
            continue;
        if (!member->name[0] || strpbrk(member->name, "=: \t\r\n"))
            return reader_fail(reader, member->key, "\"%s\" cannot be a name in \"%s\"",
                               member->name, object->name);
        if (!read_word(reader, member, &value))
            return false;
        expansion->bare_name = NULL;
        list[(*count)++] = expand_pair(expansion, member->name, value);
        warn_of_bare_name(reader, member->value, expansion);
    }
    return true;
}

bool read_expanded(struct reader *reader, const struct item *item, struct expansion *expansion,
                   const char **text)
{
    if (!read_text(reader, item, text))
        return false;
    struct user_text expanded = expand_setting(reader, item->value, expansion, *text);
    *text = expanded.parts.items[0];
    return expanded.parts.count == 1 ||
           reader_fail(reader, item->value, "\"%s\" cannot hold ${user}", item->name);
}

static bool read_environment_file(struct reader *reader, const struct item *item,
                                  const struct project *project, struct expansion *expansion)
{
    const char *path = NULL;
    if (!read_expanded(reader, item, expansion, &path))
        return false;
    if (expansion->problem)
        return true;
    path = project_resolve_path(reader, project, path);
    expansion->problem = dotenv_read(reader, path, &expansion->variables);
    return true;
}

/* Only a warning, since the folder may be mounted later. A user's own is made at the launch. */
static void check_directory(struct reader *reader, const struct item *item, struct strings parts)
{
    const char *path = parts.items[0];
    if (parts.count > 1)
        path = dirname(arena_format(reader->arena, "%suser", path));
    struct stat status;
    if (stat(path, &status) == 0 ? !S_ISDIR(status.st_mode) : errno != EACCES)
        reader_warn(reader, item->value,
                    "\"cwd\" needs the folder %s, and this machine has no such folder", path);
}

static bool read_directory(struct reader *reader, const struct item *item,
                           const struct project *project, struct expansion *expansion,
                           struct user_text *directory)
{
    const char *text = NULL;
    if (!item->name) {
        const char **folder = arena_new(reader->arena, sizeof *folder);
        *folder = project->folder;
        *directory = (struct user_text){{folder, project->owns_file}};
        return true;
    }
    if (!read_text(reader, item, &text))
        return false;
    struct strings parts = expand_setting(reader, item->value, expansion, text).parts;
    const char **resolved = arena_array(reader->arena, parts.count, sizeof *resolved);
    memcpy(resolved, parts.items, parts.count * sizeof *resolved);
    resolved[0] = project_resolve_path(reader, project, resolved[0]);
    *directory = (struct user_text){{resolved, parts.count}};
    if (!expansion->problem)
        check_directory(reader, item, directory->parts);
    return true;
}

/* OpenCode's "command" is a list that holds the arguments too. */
static bool read_arguments(struct reader *reader, const struct backend_items *items,
                           struct expansion *expansion, struct backend_settings *backend)
{
    struct strings first = {0};
    struct strings rest = {0};
    bool is_list = span_type(items->command.value) == SPAN_ARRAY;
    if (!read_strings_with(reader, &items->command, is_list ? read_word : read_text, &first) ||
        (items->arguments.name && !read_strings_with(reader, &items->arguments, read_word, &rest)))
        return false;
    if (!first.count || !*first.items[0])
        return reader_fail(reader, items->command.value, "\"command\" must start with a program");
    backend->argument_count = first.count + rest.count;
    struct user_text *arguments =
        arena_array(reader->arena, backend->argument_count, sizeof *arguments);
    backend->arguments = arguments;
    bool is_script = false; /* after sh -c, where the shell replaces $NAME */
    for (size_t i = 0; i < backend->argument_count; i++) {
        const char *word = i < first.count ? first.items[i] : rest.items[i - first.count];
        const struct item *item = i < first.count ? &items->command : &items->arguments;
        arguments[i] = is_script ? expand_text(expansion, word)
                                 : expand_setting(reader, item->value, expansion, word);
        is_script = text_equal(word, "-c") || text_equal(word, "-lc");
    }
    return true;
}

static bool read_child(struct reader *reader, const struct backend_items *items,
                       const struct project *project, struct expansion *expansion,
                       struct backend_settings *backend)
{
    backend->kind = BACKEND_STDIO;
    if (!read_directory(reader, &items->directory, project, expansion, &backend->directory) ||
        (items->run_as.name && !read_text(reader, &items->run_as, &backend->run_as)) ||
        !read_pairs(reader, &items->environment, expansion, expansion->variables.count,
                    &backend->environment, &backend->environment_count) ||
        !read_arguments(reader, items, expansion, backend) ||
        (items->sandbox.name &&
         !sandbox_read(reader, &items->sandbox, expansion, &backend->sandbox)))
        return false;
    backend->sandbox.directory_is_implied = !items->directory.name;
    if (backend->run_as && !getpwnam(backend->run_as))
        return reader_fail(reader, items->run_as.value, "this machine has no account \"%s\"",
                           backend->run_as);
    bool in_project = project->owns_file && !items->directory.name;
    if (!expansion->problem)
        expansion->problem =
            missing_command(reader->arena, backend, in_project ? project->folder : NULL);
    return true;
}

static bool read_ca_file(struct reader *reader, const struct item *item,
                         struct expansion *expansion, const char **path)
{
    if (!read_expanded(reader, item, expansion, path))
        return false;
    *path = reader_resolve_path(reader, *path);
    if (!expansion->problem && access(*path, R_OK) != 0)
        expansion->problem =
            arena_format(reader->arena, "cannot read its caFile %s: %s", *path, strerror(errno));
    return true;
}

static bool read_upstream(struct reader *reader, const struct backend_items *items,
                          struct expansion *expansion, struct backend_settings *backend)
{
    backend->kind = BACKEND_HTTP;
    if (!read_expanded(reader, &items->url, expansion, &backend->url))
        return false;
    if (!expansion->problem && !is_upstream(reader->arena, backend->url))
        return reader_fail(reader, items->url.value, "\"%s\" must be an http or https URL",
                           items->url.name);
    if (items->ca_file.name && !read_ca_file(reader, &items->ca_file, expansion, &backend->ca_file))
        return false;
    if (!read_pairs(reader, &items->headers, expansion, 0, &backend->headers,
                    &backend->header_count))
        return false;
    for (size_t i = 0; i < backend->header_count; i++)
        if (strpbrk(user_pair_expand(reader->arena, backend, &backend->headers[i], NULL, NULL),
                    "\r\n"))
            return reader_fail(reader, items->headers.key, "the header \"%s\" holds a line break",
                               backend->headers[i].name);
    return true;
}

/* A key that has no effect on this kind of backend is refused, since its author may rely on it. */
static bool check_keys_fit(struct reader *reader, const struct item *entry,
                           const struct backend_items *items)
{
    if (!!items->builtin.name + !!items->command.name + !!items->url.name != 1)
        return reader_fail(
            reader, entry->key,
            "service \"%s\" needs exactly one of \"command\", \"url\" and \"builtin\"",
            entry->name);
    const struct item *for_children[] = {&items->arguments, &items->environment, &items->directory,
                                         &items->run_as};
    for (size_t i = 0; i < COUNT_OF(for_children) && !items->command.name; i++)
        if (for_children[i]->name && (span_type(for_children[i]->value) == SPAN_STRING ||
                                      slice_trim(span_inside(for_children[i]->value)).length > 1))
            return reader_fail(reader, for_children[i]->key, "\"%s\" goes with \"command\"",
                               for_children[i]->name);
    if (items->headers.name && !items->url.name)
        return reader_fail(reader, items->headers.key, "\"headers\" goes with \"url\"");
    if (items->ca_file.name && !items->url.name)
        return reader_fail(reader, items->ca_file.key, "\"caFile\" goes with \"url\"");
    if (items->era.name && items->builtin.name)
        return reader_fail(reader, items->era.key, "\"era\" goes with \"command\" or \"url\"");
    if (items->sandbox.name && !items->command.name &&
        span_type(items->sandbox.value) != SPAN_FALSE)
        return reader_fail(reader, items->sandbox.key, "\"sandbox\" goes with \"command\"");
    if (items->sandbox_enabled.name && span_type(items->sandbox_enabled.value) != SPAN_FALSE)
        return reader_fail(
            reader, items->sandbox_enabled.key,
            "\"sandboxEnabled\" asks for a client's sandbox, whose rules postern does "
            "not read: give \"%s\" a \"sandbox\" in its place",
            entry->name);
    return true;
}

static bool read_era(struct reader *reader, const struct item *item,
                     struct backend_settings *backend)
{
    size_t index = 0;
    if (!reader_choose(reader, item, "handshake per-request", &index))
        return false;
    backend->eras = index == 0 ? BACKEND_ERAS_HANDSHAKE : BACKEND_ERAS_PER_REQUEST;
    return index == 0 || !backend->sse_only ||
           reader_fail(reader, item->value, "the transport \"sse\" has only the handshake era");
}

/* Cline and Roo Code leave an older key beside "type", which then decides. */
static bool read_type(struct reader *reader, const struct backend_items *items,
                      struct backend_settings *backend)
{
    const char *types = items->url.name
                            ? "http sse streamable-http streamableHttp streamable_http remote"
                            : "stdio local";
    const struct item *keys[] = {&items->transport_type, &items->transport, &items->type};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!keys[i]->name)
            continue;
        if (!reader_choose(reader, keys[i], types, &(size_t){0}))
            return false;
        backend->sse_only = span_is(keys[i]->value, "sse");
    }
    return true;
}

static bool read_choices(struct reader *reader, const struct backend_items *items,
                         struct backend_settings *backend)
{
    size_t index = 0;
    if ((items->builtin.name && !reader_choose(reader, &items->builtin, "notes", &index)) ||
        !read_type(reader, items, backend) ||
        (items->isolation.name &&
         !reader_choose(reader, &items->isolation, "client shared", &index)))
        return false;
    backend->shared = span_is(items->isolation.value, "shared");
    return !items->era.name || read_era(reader, &items->era, backend);
}

/* In another client's entry, {env:KEY} may be meant literally. */
static bool is_opencodes(const struct backend_items *items)
{
    return span_type(items->command.value) == SPAN_ARRAY || span_is(items->type.value, "remote") ||
           text_equal(items->environment.name, "environment");
}

bool backend_read(struct reader *reader, const struct item *entry,
                  const struct backend_items *items, struct backend_settings *backend)
{
    struct project project = project_of(reader);
    struct expansion expansion = {.arena = reader->arena,
                                  .reader = reader,
                                  .workspace = project.folder,
                                  .is_opencode = is_opencodes(items)};
    if (!check_keys_fit(reader, entry, items) || !read_choices(reader, items, backend) ||
        (items->environment_file.name &&
         !read_environment_file(reader, &items->environment_file, &project, &expansion)) ||
        (items->command.name && !read_child(reader, items, &project, &expansion, backend)) ||
        (items->url.name && !read_upstream(reader, items, &expansion, backend)) ||
        !connection_read(reader, entry, items, &expansion, backend))
        return false;
    backend->needs_user = expansion.needs_user;
    backend->problem = expansion.problem;
    if (backend->shared && (backend->needs_user || backend->relay_roots))
        return reader_fail(reader, items->isolation.value,
                           "a shared backend serves everybody, so it cannot have %s",
                           backend->needs_user ? "${user}" : "\"relayRoots\"");
    return true;
}
