#include "app/config/backend.h"

#include "app/config/expand.h"
#include "app/config/text.h"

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

static const char *missing_command(struct arena *arena, const struct backend_settings *backend)
{
    const char *command = user_text_expand(arena, backend->arguments[0], NULL);
    const char *search = getenv("PATH");
    if (backend->arguments[0].parts.count > 1 ||
        (strchr(command, '/') && backend->directory.parts.count))
        return NULL;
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
    const char *problem = missing_command(arena, backend);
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
    for (const struct variable *variable = expansion->variables;
         variable && variable < expansion->variables + inherited; variable++)
        if (!span_get(object->value, variable->name).data)
            list[(*count)++] = (struct user_pair){variable->name, {{&variable->value, 1}}};
    for (const struct item *member = members; member && member < members + member_count; member++) {
        const char *value = NULL;
        if (span_type(member->value) == SPAN_NULL)
            continue;
        if (!member->name[0] || strpbrk(member->name, "=: \t\r\n"))
            return reader_fail(reader, member->key, "\"%s\" cannot be a name in \"%s\"",
                               member->name, object->name);
        if (!read_word(reader, member, &value))
            return false;
        list[(*count)++] = (struct user_pair){member->name, expand_text(expansion, value)};
    }
    return true;
}

/* For a setting that is the same for every user. */
static bool read_expanded(struct reader *reader, const struct item *item,
                          struct expansion *expansion, const char **text)
{
    if (!read_text(reader, item, text))
        return false;
    struct user_text expanded = expand_text(expansion, *text);
    *text = expanded.parts.items[0];
    return expanded.parts.count == 1 ||
           reader_fail(reader, item->value, "\"%s\" cannot hold ${user}", item->name);
}

static bool read_environment_file(struct reader *reader, const struct item *item,
                                  struct expansion *expansion)
{
    const char *path = NULL;
    if (!read_expanded(reader, item, expansion, &path))
        return false;
    path = reader_resolve_path(reader, path);
    struct error failure;
    struct slice text = config_text_load(reader->arena, path, &failure);
    size_t bad_line = expansion_read_variables(expansion, text);
    if (bad_line)
        error_set(&failure, "%s:%zu: this line is not KEY=VALUE", path, bad_line);
    if ((!text.data || bad_line) && !expansion->problem)
        expansion->problem = arena_string(reader->arena, failure.message);
    return true;
}

static bool read_directory(struct reader *reader, const struct item *item,
                           struct expansion *expansion, struct user_text *directory)
{
    const char *text = NULL;
    if (!read_text(reader, item, &text))
        return false;
    struct strings parts = expand_text(expansion, text).parts;
    const char **resolved = arena_array(reader->arena, parts.count, sizeof *resolved);
    memcpy(resolved, parts.items, parts.count * sizeof *resolved);
    resolved[0] = reader_resolve_path(reader, resolved[0]);
    *directory = (struct user_text){{resolved, parts.count}};
    return true;
}

static bool read_child(struct reader *reader, const struct backend_items *items,
                       struct expansion *expansion, struct backend_settings *backend)
{
    const char *command = NULL;
    struct strings words = {0};
    if (!read_text(reader, &items->command, &command) ||
        (items->arguments.name &&
         !read_strings_with(reader, &items->arguments, read_word, &words)) ||
        (items->directory.name &&
         !read_directory(reader, &items->directory, expansion, &backend->directory)) ||
        (items->run_as.name && !read_text(reader, &items->run_as, &backend->run_as)) ||
        !read_pairs(reader, &items->environment, expansion, expansion->variable_count,
                    &backend->environment, &backend->environment_count))
        return false;
    if (backend->run_as && !getpwnam(backend->run_as))
        return reader_fail(reader, items->run_as.value, "this machine has no account \"%s\"",
                           backend->run_as);

    struct user_text *arguments = arena_array(reader->arena, words.count + 1, sizeof *arguments);
    arguments[0] = expand_text(expansion, command);
    for (size_t i = 0; i < words.count; i++)
        arguments[i + 1] = expand_text(expansion, words.items[i]);
    backend->kind = BACKEND_STDIO;
    backend->arguments = arguments;
    backend->argument_count = words.count + 1;
    if (!expansion->problem)
        expansion->problem = missing_command(reader->arena, backend);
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
        if (strpbrk(user_text_expand(reader->arena, backend->headers[i].value, NULL), "\r\n"))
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
    for (size_t i = 0; i < 4 && !items->command.name; i++)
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
    if (items->sandbox.name && span_type(items->sandbox.value) != SPAN_FALSE)
        return reader_fail(reader, items->sandbox.key,
                           "postern has no sandbox for \"%s\": confine it with \"runAs\" or in its "
                           "command, then remove \"sandboxEnabled\"",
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

static bool read_choices(struct reader *reader, const struct backend_items *items,
                         struct backend_settings *backend)
{
    size_t index = 0;
    const char *types =
        items->url.name ? "http sse streamable-http streamableHttp streamable_http" : "stdio local";
    if ((items->builtin.name && !reader_choose(reader, &items->builtin, "notes", &index)) ||
        (items->type.name && !reader_choose(reader, &items->type, types, &index)) ||
        (items->isolation.name &&
         !reader_choose(reader, &items->isolation, "client shared", &index)))
        return false;
    backend->sse_only = span_is(items->type.value, "sse");
    backend->shared = span_is(items->isolation.value, "shared");
    return !items->era.name || read_era(reader, &items->era, backend);
}

/* The folder that an editor has open: the one above .vscode or .cursor, or else the file's own. */
static const char *workspace_of(struct reader *reader)
{
    char *real = realpath(reader->path, NULL);
    char *folder = dirname(arena_string(reader->arena, real ? real : reader->path));
    free(real);
    bool is_editors = slice_ends_with(slice_of(folder), "/.vscode") ||
                      slice_ends_with(slice_of(folder), "/.cursor");
    return is_editors ? dirname(folder) : folder;
}

bool backend_read(struct reader *reader, const struct item *entry,
                  const struct backend_items *items, struct backend_settings *backend)
{
    struct expansion expansion = {.arena = reader->arena, .workspace = workspace_of(reader)};
    if (!check_keys_fit(reader, entry, items) || !read_choices(reader, items, backend) ||
        (items->environment_file.name &&
         !read_environment_file(reader, &items->environment_file, &expansion)) ||
        (items->command.name && !read_child(reader, items, &expansion, backend)) ||
        (items->url.name && !read_upstream(reader, items, &expansion, backend)))
        return false;
    backend->needs_user = expansion.needs_user;
    backend->problem = expansion.problem;
    if (backend->shared && (backend->needs_user || backend->relay_roots))
        return reader_fail(reader, items->isolation.value,
                           "a shared backend serves everybody, so it cannot have %s",
                           backend->needs_user ? "${user}" : "\"relayRoots\"");
    return true;
}

static void append_field(struct buffer *out, const char *text)
{
    buffer_append_integer(out, text ? (int64_t)strlen(text) : -1);
    buffer_append_byte(out, ':');
    buffer_append_text(out, text);
}

static void append_pairs(struct buffer *out, struct arena *arena, const struct user_pair *pairs,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        append_field(out, pairs[i].name);
        append_field(out, user_text_expand(arena, pairs[i].value, "${user}"));
    }
    append_field(out, NULL);
}

const char *backend_fingerprint(struct arena *arena, const struct service *service)
{
    const struct backend_settings *backend = &service->backend;
    struct buffer fields = {0};
    append_field(&fields,
                 arena_format(arena, "%d %d %d %d %d %d %lld %lld %lld", backend->kind,
                              backend->eras, backend->needs_user, backend->shared,
                              backend->relay_roots, backend->sse_only,
                              (long long)backend->start_seconds, (long long)backend->call_seconds,
                              (long long)backend->idle_seconds));
    append_field(&fields, backend->problem);
    append_field(&fields, backend->url);
    append_field(&fields, backend->ca_file);
    /* An upstream's assertions name the issuer, which is a part of the service's URL. */
    append_field(&fields, backend->url ? service->url : NULL);
    append_field(&fields, backend->run_as);
    append_field(&fields, user_text_expand(arena, backend->directory, "${user}"));
    append_pairs(&fields, arena, backend->environment, backend->environment_count);
    append_pairs(&fields, arena, backend->headers, backend->header_count);
    for (size_t i = 0; i < backend->argument_count; i++)
        append_field(&fields, user_text_expand(arena, backend->arguments[i], "${user}"));
    const char *fingerprint =
        service_binding(arena, service->name, buffer_text(&fields), (struct strings){0});
    buffer_wipe(&fields);
    return fingerprint;
}
