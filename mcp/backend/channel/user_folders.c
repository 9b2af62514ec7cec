#include "mcp/backend/channel/user_folders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_MAX 40 /* in one path, as in Linux */

size_t user_folders_count(const struct backend_settings *settings)
{
    size_t count = settings->directory.parts.count;
    for (size_t i = 0; i < settings->argument_count; i++)
        count += settings->arguments[i].parts.count;
    for (size_t i = 0; i < settings->environment_count; i++)
        count += settings->environment[i].value.parts.count;
    for (size_t i = 0; i < settings->sandbox.write_count; i++)
        count += settings->sandbox.write[i].parts.count;
    return count;
}

/* The last path in "PATH", "--root=PATH", "A,B", "HOST:CONTAINER" or a file: URL. */
static const char *last_path_in(const char *text)
{
    const char *path = text[0] == '-' && strchr(text, '=') ? strchr(text, '=') + 1 : text;
    for (const char *at = path; (at = strpbrk(at, "=,:")); at++)
        if (at[1] && strchr("/.~", at[1]))
            path = at + 1;
    return path;
}

/* A bare ${user} is a name rather than a path, and so is one after slashes alone, as in a URL. */
static char **list_in(struct arena *arena, struct user_text text, const char *directory,
                      const char *user, char **next)
{
    for (size_t i = 1; i < text.parts.count; i++) {
        const char *after = text.parts.items[i];
        const char *parent =
            last_path_in(user_text_expand(arena, (struct user_text){{text.parts.items, i}}, user));
        bool ends_name = *after ? strchr("/,:", *after) != NULL : i + 1 == text.parts.count;
        if (!ends_name || !slice_ends_with(slice_of(parent), "/") || !parent[strspn(parent, "/")])
            continue;
        if (directory && parent[0] != '/' && parent[0] != '~')
            parent = arena_format(arena, "%s/%s", directory, parent);
        *next++ = arena_format(arena, USER_FOLDER_VARIABLE "%s%s", parent, user);
    }
    return next;
}

char **user_folders_list(struct arena *arena, const struct backend_settings *settings,
                         const char *user, char **next)
{
    const char *directory = user_text_expand(arena, settings->directory, user);
    next = list_in(arena, settings->directory, NULL, user, next);
    for (size_t i = 1; i < settings->argument_count; i++)
        next = list_in(arena, settings->arguments[i], directory, user, next);
    for (size_t i = 0; i < settings->environment_count; i++)
        next = list_in(arena, settings->environment[i].value, directory, user, next);
    for (size_t i = 0; i < settings->sandbox.write_count; i++)
        next = list_in(arena, settings->sandbox.write[i], NULL, user, next);
    return next;
}

static const char *folder_in(const char *variable)
{
    return slice_starts_with(slice_of(variable), USER_FOLDER_VARIABLE)
               ? variable + strlen(USER_FOLDER_VARIABLE)
               : NULL;
}

static bool is_roots_alone(int folder)
{
    struct stat status;
    return fstat(folder, &status) == 0 && status.st_uid == 0 &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/*
 * Follows a link only in a folder where nobody but root can have put it. The kernel follows none,
 * since a link of root's may lead through somebody else's. -1 on failure.
 */
static int open_parent(struct arena *arena, char *path, const char **name)
{
    int links = 0;
    int folder = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (*name = strsep(&path, "/"); path && folder >= 0; *name = strsep(&path, "/")) {
        const char *step = **name ? *name : ".";
        char target[PATH_MAX] = "";
        if (is_roots_alone(folder) && readlinkat(folder, step, target, sizeof target - 1) > 0 &&
            ++links <= LINKS_MAX) {
            path = arena_format(arena, "%s/%s", target, path);
            step = target[0] == '/' ? "/" : ".";
        }
        int inner = openat(folder, step, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(folder);
        folder = inner;
    }
    return folder;
}

/* Nobody else can write to the parent, so what is given away is the folder that was just made. */
void user_folders_make_for(char *const *environment, uid_t owner, gid_t group)
{
    struct arena arena = {0};
    for (; *environment; environment++) {
        char *path = arena_string(&arena, folder_in(*environment));
        const char *name = NULL;
        int parent = path ? open_parent(&arena, path, &name) : -1;
        if (parent < 0)
            continue;
        if (is_roots_alone(parent) && mkdirat(parent, name, S_IRWXU) == 0 &&
            fchownat(parent, name, owner, group, AT_SYMLINK_NOFOLLOW) != 0)
            unlinkat(parent, name, AT_REMOVEDIR);
        close(parent);
    }
    arena_free(&arena);
}

/* A failure goes to the log, and the server still starts, since it may not need the folder. */
void user_folders_make(char *const *environment)
{
    struct arena arena = {0};
    const char *home = getenv("HOME");
    for (; *environment; environment++) {
        const char *path = folder_in(*environment);
        if (home && path && slice_starts_with(slice_of(path), "~/"))
            path = arena_format(&arena, "%s%s", home, path + 1);
        if (path && mkdir(path, S_IRWXU) != 0 && errno != EEXIST && errno != ENOENT)
            dprintf(STDERR_FILENO, "postern cannot create the folder %s: %s\n", path,
                    strerror(errno));
    }
    arena_free(&arena);
}
