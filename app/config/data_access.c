/*
 * A child can do whatever postern's user can. A file server that is given a folder above the data
 * directory would hand our keys to anyone who may read files, so that mistake is caught here. This
 * is a guard rail, not a sandbox.
 */
#include "app/config/backend.h"
#include "core/base/memory.h"

#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

/* Stands for ${user} in a path. Any name may come to exist. */
#define ANY_USER "\x1f"

/* Resolves symbolic links and dot segments in as much of the path as exists. */
static char *resolve(struct arena *arena, const char *path)
{
    const char *missing = "";
    for (;;) {
        char *real = realpath(path, NULL);
        const char *parent = dirname(arena_string(arena, path));
        if (real || text_equal(parent, path)) {
            const char *base = real ? real : path;
            char *whole =
                arena_format(arena, "%s%s", *missing && text_equal(base, "/") ? "" : base, missing);
            free(real);
            return whole;
        }
        missing = arena_format(arena, "/%s%s", basename(arena_string(arena, path)), missing);
        path = parent;
    }
}

static const char *as_pattern(struct arena *arena, const char *path)
{
    char *pattern = arena_new(arena, 2 * strlen(path) + sizeof "[a-z0-9]*" * strlen(path) + 1);
    char *end = pattern;
    for (; *path; path++) {
        if (*path == ANY_USER[0]) {
            end = stpcpy(end, "[a-z0-9]*");
        } else {
            *end++ = '\\';
            *end++ = *path;
        }
    }
    return pattern;
}

static bool folder_contains(struct arena *arena, const char *folder, const char *path)
{
    return text_equal(folder, "/") ||
           fnmatch(as_pattern(arena, folder), path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

/* A database server that is given postern.db could write itself a token. */
static bool is_secret_in(struct arena *arena, const char *path, const char *data)
{
    static const char *const secrets[] = {
        "postern.db*",      "mac.key",          "keys",       "vault.key",
        "format-*.backup*", "before-restore-*", ".restore-*", "acme"};
    for (size_t i = 0; i < COUNT_OF(secrets); i++) {
        const char *pattern = arena_format(arena, "%s/%s", as_pattern(arena, data), secrets[i]);
        if (fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* Resolves an argument to a path as the child would. File servers expand "~" themselves. */
static const char *path_named_by(struct arena *arena, const char *word, const char *directory)
{
    const char *home = getenv("HOME");
    if (home && (text_equal(word, "~") || slice_starts_with(slice_of(word), "~/")))
        return resolve(arena, arena_format(arena, "%s%s", home, word + 1));
    return resolve(
        arena, word[0] == '/' || !directory ? word : arena_format(arena, "%s/%s", directory, word));
}

/* An argument may be "--root=PATH", "A,B", "HOST:CONTAINER" or a file: URL. */
static const char *secret_exposed_by(struct arena *arena, const char *argument,
                                     const char *directory, const struct config_options *options,
                                     const char *key_file)
{
    const char *data = resolve(arena, options->data_directory);
    const char *file = options->file ? resolve(arena, options->file) : NULL;
    char *rest = arena_string(arena, argument);
    for (const char *word = argument; word; word = strsep(&rest, "=,:")) {
        if (!*word || text_equal(word, "//"))
            continue;
        const char *path = path_named_by(arena, word, directory);
        if (folder_contains(arena, path, data))
            return arena_format(arena, "the data directory %s", data);
        if (is_secret_in(arena, path, data))
            return arena_format(arena, "part of the data directory %s", data);
        if (file && folder_contains(arena, path, file))
            return arena_format(arena, "the configuration %s", file);
        if (key_file && folder_contains(arena, path, resolve(arena, key_file)))
            return arena_format(arena, "the vault key %s", key_file);
    }
    return NULL;
}

bool backend_check_data_access(const struct service *service, const struct config_options *options,
                               const char *key_file, bool from_command_line, struct error *error)
{
    const struct backend_settings *backend = &service->backend;
    struct arena arena = {0};
    const char *directory = user_text_expand(&arena, backend->directory, ANY_USER);
    const char *exposed = NULL;
    for (size_t i = 1;
         i < backend->argument_count && !exposed && !backend->run_as && !backend->problem; i++) {
        const char *argument = user_text_expand(&arena, backend->arguments[i], ANY_USER);
        if ((exposed = secret_exposed_by(&arena, argument, directory, options, key_file)))
            error_set(error,
                      "service \"%s\" is given \"%s\", which holds %s, so its users could read "
                      "postern's secrets. Give it a narrower directory, move what it holds "
                      "elsewhere, or %s",
                      service->name, user_text_expand(&arena, backend->arguments[i], "${user}"),
                      exposed,
                      from_command_line
                          ? "accept the risk with --allow-data-access"
                          : "set \"runAs\" to another account or \"allowDataAccess\": true");
    }
    arena_free(&arena);
    return !exposed;
}
