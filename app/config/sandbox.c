#include "app/config/sandbox.h"

#include "app/config/project.h"
#include "mcp/backend/sandbox/homes.h"
#include "mcp/backend/sandbox/landlock.h"
#include "mcp/backend/sandbox/path.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ACCOUNT_HOMES ".postern-homes"

struct sandbox_items {
    struct strings read;
    struct strings write;
    bool network;
};

static const struct setting sandbox_keys[] = {
    {"read", read_strings, offsetof(struct sandbox_items, read)},
    {"write", read_strings, offsetof(struct sandbox_items, write)},
    {"network", read_boolean, offsetof(struct sandbox_items, network)},
    {0},
};

static struct user_text with_start(struct arena *arena, struct user_text text, const char *start)
{
    const char **parts = arena_array(arena, text.parts.count, sizeof *parts);
    memcpy(parts, text.parts.items, text.parts.count * sizeof *parts);
    parts[0] = start;
    return (struct user_text){{parts, text.parts.count}};
}

static const struct user_text *expand_paths(struct reader *reader, struct expansion *expansion,
                                            struct strings paths)
{
    struct arena *arena = reader->arena;
    char directory[PATH_MAX];
    struct user_text *expanded = arena_array(arena, paths.count, sizeof *expanded);
    for (size_t i = 0; i < paths.count; i++) {
        struct user_text text = expand_text(expansion, paths.items[i]);
        if (text.parts.count == 1 && !*text.parts.items[0] && !expansion->problem)
            expansion->problem = "a path in its \"sandbox\" is empty";
        const char *start = reader_resolve_path(reader, text.parts.items[0]);
        if (start[0] != '/' && getcwd(directory, sizeof directory))
            start = arena_format(arena, "%s/%s", directory, start);
        expanded[i] = with_start(arena, text, start);
    }
    return expanded;
}

bool sandbox_read(struct reader *reader, const struct item *item, struct expansion *expansion,
                  struct sandbox_settings *sandbox)
{
    enum span_type type = span_type(item->value);
    struct sandbox_items items = {.network = true};
    if (type != SPAN_TRUE && type != SPAN_FALSE && type != SPAN_OBJECT)
        return reader_fail(reader, item->value,
                           "\"sandbox\" is true, false, or an object with \"read\", \"write\" or "
                           "\"network\"");
    if (type == SPAN_OBJECT && !reader_fill(reader, item, sandbox_keys, &items, "\"sandbox\""))
        return false;
    *sandbox = (struct sandbox_settings){
        .given = true,
        .enabled = type != SPAN_FALSE,
        .offline = !items.network,
        .read = expand_paths(reader, expansion, items.read),
        .read_count = items.read.count,
        .write = expand_paths(reader, expansion, items.write),
        .write_count = items.write.count,
    };
    return true;
}

/* An object with one of our keys is ours, so that a slip in another key is an error. */
static bool is_our_shape(struct slice value)
{
    enum span_type type = span_type(value);
    enum span_type network = span_type(span_get(value, "network"));
    struct slice members = span_inside(value);
    if (type != SPAN_OBJECT)
        return type == SPAN_TRUE || type == SPAN_FALSE;
    return span_get(value, "read").data || span_get(value, "write").data || network == SPAN_TRUE ||
           network == SPAN_FALSE || !span_next_member(&members, &(struct span_member){0});
}

bool read_default_sandbox(struct reader *reader, const struct item *item, void *target)
{
    struct backend_settings *defaults = &((struct config_file *)target)->sandbox_default;
    if (!is_our_shape(item->value)) {
        reader_warn(reader, item->key,
                    "\"sandbox\" is ignored in this form, which is a client's. To confine the "
                    "servers, write \"sandbox\": true or give --sandbox");
        return true;
    }
    struct expansion expansion = {
        .arena = reader->arena, .reader = reader, .workspace = project_of(reader).folder};
    bool valid = sandbox_read(reader, item, &expansion, &defaults->sandbox);
    defaults->needs_user = expansion.needs_user;
    defaults->problem = expansion.problem;
    return valid;
}

bool sandbox_apply_default(const struct config_options *options, const struct config_file *file,
                           struct service *service, struct error *error)
{
    struct backend_settings *backend = &service->backend;
    const struct backend_settings *defaults = &file->sandbox_default;
    if (backend->kind != BACKEND_STDIO || backend->sandbox.given)
        return true;
    bool directory_is_implied = backend->sandbox.directory_is_implied;
    backend->sandbox = defaults->sandbox;
    backend->sandbox.directory_is_implied = directory_is_implied;
    backend->sandbox.given |= options->sandbox;
    backend->sandbox.enabled |= options->sandbox;
    backend->needs_user |= defaults->needs_user;
    backend->problem = backend->problem ? backend->problem : defaults->problem;
    return !backend->shared || !defaults->needs_user ||
           error_set(error,
                     "service \"%s\" is shared, so it cannot have the ${user} of the top level's "
                     "\"sandbox\"; give it a \"sandbox\" of its own",
                     service->name);
}

/* With each link on the way, since whoever can replace one decides what we read. */
static void add_private(struct arena *arena, struct strings *list, const char *path)
{
    struct strings found = path ? path_links_and_target(arena, path) : (struct strings){0};
    for (size_t i = 0; i < found.count; i++)
        sandbox_list_add(arena, list, found.items[i]);
}

/* A server that expands "~" itself would find the sandbox's home there, not the one meant. */
static void settle_account(struct arena *arena, struct backend_settings *backend)
{
    const struct passwd *account = backend->run_as ? getpwnam(backend->run_as) : NULL;
    const char *home = account ? account->pw_dir : getenv("HOME");
    if (account && account->pw_uid != geteuid()) {
        backend->sandbox.account_homes = arena_format(arena, "%s/" ACCOUNT_HOMES, home);
        backend->sandbox.account_id = account->pw_uid;
    }
    struct user_text *arguments = arena_array(arena, backend->argument_count, sizeof *arguments);
    for (size_t i = 0; i < backend->argument_count; i++) {
        const char *start = backend->arguments[i].parts.items[0];
        arguments[i] = backend->arguments[i];
        if (home && slice_starts_with(slice_of(start), "~/"))
            arguments[i] =
                with_start(arena, arguments[i], arena_format(arena, "%s%s", home, start + 1));
    }
    backend->arguments = arguments;
}

/* What the sandboxed services may write, but for paths through a link in one of `distrusted`. */
static struct strings list_writable(struct arena *arena, const struct config *config,
                                    struct strings distrusted)
{
    struct strings writable = {0};
    for (size_t i = 0; i < config->policy->service_count; i++) {
        const struct backend_settings *backend = &config->services[i].backend;
        if (!backend->sandbox.enabled || backend->problem)
            continue;
        struct sandbox_request request = sandbox_request_for(arena, backend, SANDBOX_ANY_USER);
        request.fields[SANDBOX_WRITABLE] = distrusted;
        grants_add_writable(arena, &request, &writable);
    }
    return writable;
}

/* What a child can bring about, or the machine lacks, stops only its own service. */
static bool check_service(struct arena *arena, struct service *service, struct error *error)
{
    struct backend_settings *backend = &service->backend;
    if (backend->problem)
        return true;
    struct arena scratch = {0};
    struct error why;
    struct sandbox_grants grants;
    struct sandbox_request request = sandbox_request_for(&scratch, backend, SANDBOX_ANY_USER);
    enum grants_result result = grants_decide(&scratch, &request, &grants, &why);
    backend->sandbox.readable = strings_join(arena, grants.paths[GRANT_READ], "\n");
    arena_free(&scratch);
    if (result == GRANTS_EXPOSE)
        return error_set(error, "service \"%s\": %s", service->name, why.message);
    if (result != GRANTS_OK || !landlock_abi(&why))
        backend->problem = arena_string(arena, why.message);
    return true;
}

bool sandbox_complete(const struct config_options *options, const struct config_file *file,
                      struct config *config, struct error *error)
{
    struct arena *arena = &config->policy->arena;
    struct service *end = config->services + config->policy->service_count;
    struct sandbox_settings all = {0};
    add_private(arena, &all.private_folders, options->data_directory);
    /* It may be a link to another disk. */
    add_private(arena, &all.private_folders, homes_in(arena, options->data_directory));
    add_private(arena, &all.private_files, options->file);
    add_private(arena, &all.private_files, config->tls_key);
    add_private(arena, &all.private_files, config->policy->vault_key_file);
    for (size_t i = 0; i < file->reader.secret_files.count; i++)
        add_private(arena, &all.private_files, file->reader.secret_files.items[i]);
    for (struct service *service = config->services; service < end; service++) {
        struct backend_settings *backend = &service->backend;
        if (!backend->sandbox.enabled)
            continue;
        settle_account(arena, backend);
        add_private(arena, &all.private_folders, backend->sandbox.account_homes);
    }
    /* First with no link followed, lest a planted one make its target count as writable. */
    struct strings surely_writable = list_writable(arena, config, strings_split(arena, "/"));
    all.writable = list_writable(arena, config, surely_writable);
    for (struct service *service = config->services; service < end; service++) {
        struct sandbox_settings *sandbox = &service->backend.sandbox;
        sandbox->private_folders = all.private_folders;
        sandbox->private_files = all.private_files;
        sandbox->writable = all.writable;
        if (sandbox->enabled && !check_service(arena, service, error))
            return false;
    }
    return true;
}
