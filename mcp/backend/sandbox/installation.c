#include "mcp/backend/sandbox/installation.h"

#include "mcp/backend/sandbox/path.h"

#include <fnmatch.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define INTERPRETERS_MAX 4 /* as in the kernel */

struct search {
    struct arena *arena;
    const char *base;
    const char *search_path;
    struct strings writable;
    struct strings found;
};

static void add(struct search *search, const char *folder, const char *name)
{
    sandbox_list_add(search->arena, &search->found,
                     arena_format(search->arena, "%s/%s", folder, name));
}

static bool has(struct search *search, const char *folder, const char *name)
{
    return access(arena_format(search->arena, "%s/%s", folder, name), F_OK) == 0;
}

/* A stray package.json does not make a package of the root, of /tmp or of somebody's home. */
static bool holds_more_than_a_package(struct search *search, const char *folder)
{
    struct stat status;
    if (!folder[1] || stat(folder, &status) != 0 || (status.st_mode & S_ISVTX))
        return true;
    const struct passwd *owner = getpwuid(status.st_uid);
    return (owner && text_equal(owner->pw_dir, folder)) || has(search, folder, ".ssh");
}

/* Node.js loads from each node_modules above a file, and package managers hoist to those. */
static void add_package(struct search *search, const char *path)
{
    bool found = false;
    for (const char *folder = path; folder[1];) {
        folder = path_parent(search->arena, folder);
        if (has(search, folder, "node_modules"))
            add(search, folder, "node_modules");
        if (found || !(has(search, folder, "package.json") ||
                       has(search, folder, "pyproject.toml") || has(search, folder, "setup.py")))
            continue;
        found = true;
        add(search, folder, holds_more_than_a_package(search, folder) ? "package.json" : ".");
    }
}

struct strings installation_of_file(struct arena *arena, const char *path)
{
    struct search search = {.arena = arena};
    if (strstr(path, "/node_modules/") ||
        fnmatch("*.@(js|mjs|cjs|ts|mts|py)", path, FNM_EXTMATCH) == 0)
        add_package(&search, path);
    return search.found;
}

/* What follows `start` on the file's first line. NULL if a child may have written the file. */
static const char *first_line_after(struct search *search, const char *path, const char *start)
{
    char line[PATH_MAX] = "";
    struct stat status;
    path = path_resolve(search->arena, NULL, path, search->writable);
    bool is_safe = path && !path_holder(search->writable, path) && stat(path, &status) == 0 &&
                   S_ISREG(status.st_mode);
    FILE *file = is_safe ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    bool matches = fgets(line, sizeof line, file) && slice_starts_with(slice_of(line), start);
    fclose(file);
    return matches ? arena_text(search->arena, slice_trim(slice_of(line + strlen(start)))) : NULL;
}

/* A virtual environment or one of conda's is taken whole. Of ~/.local, say, only the code is. */
static void add_prefix(struct search *search, const char *bin)
{
    if (slice_ends_with(slice_of(bin), "/.pyenv/shims"))
        add(search, bin, "..");
    if (!bin || !slice_ends_with(slice_of(bin), "/bin"))
        return;
    const char *prefix = path_parent(search->arena, bin);
    if (has(search, prefix, "pyvenv.cfg") || has(search, prefix, "conda-meta")) {
        add(search, prefix, ".");
        return;
    }
    struct strings names = strings_split(search->arena, "bin lib lib64 libexec");
    for (size_t i = 0; i < names.count; i++)
        add(search, prefix, names.items[i]);
}

/* As execvp() finds it. */
static const char *find_program(struct search *search, const char *name)
{
    struct slice rest = slice_of(strchr(name, '/') ? "" : search->search_path);
    for (struct slice folder; slice_next(&rest, ':', &folder);) {
        const char *path = arena_format(search->arena, "%.*s%s%s", (int)folder.length, folder.data,
                                        folder.length ? "/" : "", name);
        const char *real = path_resolve(search->arena, search->base, path, (struct strings){0});
        struct stat status;
        if (real && stat(real, &status) == 0 && S_ISREG(status.st_mode) && access(real, X_OK) == 0)
            return path;
    }
    return NULL;
}

/* "#!/usr/bin/python3 -u" or "#!/usr/bin/env -S node --flag". */
static const char *interpreter_of(struct search *search, const char *path)
{
    struct strings words = strings_split(search->arena, first_line_after(search, path, "#!"));
    for (size_t i = 0; i < words.count; i++)
        if (!slice_ends_with(slice_of(words.items[i]), "/env") && words.items[i][0] != '-' &&
            !strchr(words.items[i], '='))
            return words.items[i];
    return NULL;
}

/* A link, as in a virtual environment, has one installation where it is and one where it leads. */
static const char *add_program(struct search *search, const char *path)
{
    struct arena *arena = search->arena;
    const char *bin = path_resolve(arena, search->base, path_parent(arena, path), search->writable);
    const char *real = path_resolve(arena, search->base, path, search->writable);
    add_prefix(search, bin);
    if (bin)
        add_prefix(search, first_line_after(search, arena_format(arena, "%s/../pyvenv.cfg", bin),
                                            "home ="));
    if (!real)
        return NULL;
    add_prefix(search, path_parent(arena, real));
    const char *interpreter = interpreter_of(search, real);
    if (interpreter || strstr(real, "/node_modules/"))
        add_package(search, real);
    sandbox_list_add(arena, &search->found, real);
    return interpreter;
}

struct strings installation_of_command(struct arena *arena, const struct sandbox_request *request,
                                       const char *base)
{
    struct search search = {.arena = arena,
                            .base = base,
                            .search_path = sandbox_request_get(request, SANDBOX_SEARCH_PATH),
                            .writable = request->fields[SANDBOX_WRITABLE]};
    const char *name = sandbox_request_get(request, SANDBOX_COMMAND);
    for (int i = 0; name && i <= INTERPRETERS_MAX; i++) {
        const char *path = find_program(&search, name);
        name = path ? add_program(&search, path) : NULL;
    }
    return search.found;
}
