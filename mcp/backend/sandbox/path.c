#include "mcp/backend/sandbox/path.h"

#include "mcp/backend/sandbox/request.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */

/* A user's name starts with a letter or a digit. What follows it is not compared. */
static bool may_be_same_name(struct slice a, struct slice b)
{
    for (size_t i = 0; i < a.length && i < b.length; i++) {
        if (a.data[i] == SANDBOX_ANY_USER[0] || b.data[i] == SANDBOX_ANY_USER[0])
            return a.data[i] == b.data[i] || isalnum((unsigned char)a.data[i]) ||
                   isalnum((unsigned char)b.data[i]);
        if (a.data[i] != b.data[i])
            return false;
    }
    return a.length == b.length;
}

bool path_holds(const char *folder, const char *path)
{
    struct slice outer = slice_of(text_equal(folder, "/") ? "" : folder);
    struct slice inner = slice_of(path);
    for (struct slice a, b; slice_next(&outer, '/', &a);)
        if (!slice_next(&inner, '/', &b) || !may_be_same_name(a, b))
            return false;
    return true;
}

const char *path_holder(struct strings folders, const char *path)
{
    for (size_t i = 0; i < folders.count; i++)
        if (path_holds(folders.items[i], path))
            return folders.items[i];
    return NULL;
}

const char *path_held(const char *folder, struct strings paths)
{
    for (size_t i = 0; i < paths.count; i++)
        if (path_holds(folder, paths.items[i]))
            return paths.items[i];
    return NULL;
}

char *path_parent(struct arena *arena, const char *path)
{
    return dirname(arena_string(arena, path));
}

static bool read_link(const char *path, char target[PATH_MAX])
{
    ssize_t length = readlink(path, target, PATH_MAX);
    if (length <= 0 || length == PATH_MAX)
        return false;
    target[length] = '\0';
    return true;
}

static const char *resolve(struct arena *arena, const char *base, const char *path,
                           struct strings writable, struct strings *links)
{
    char text[PATH_MAX];
    if (path[0] != '/' && !base && !(base = getcwd(text, sizeof text)))
        return NULL;
    char *rest = arena_format(arena, "%s/%s", path[0] == '/' ? "" : base, path);
    const char *done = "/";
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (!*name || text_equal(name, "."))
            continue;
        const char *next = text_equal(name, "..")
                               ? path_parent(arena, done)
                               : arena_format(arena, "%s/%s", done[1] ? done : "", name);
        if (strlen(next) >= PATH_MAX)
            return next; /* names nothing, as with a script given in an argument */
        if (!read_link(next, text)) {
            done = next;
            continue;
        }
        sandbox_list_add(arena, links, next);
        if (links->count > LINKS_MAX || path_holder(writable, done))
            return NULL;
        rest = arena_format(arena, "%s/%s", text, rest ? rest : "");
        done = text[0] == '/' ? "/" : done;
    }
    return done;
}

const char *path_resolve(struct arena *arena, const char *base, const char *path,
                         struct strings writable)
{
    return resolve(arena, base, path, writable, &(struct strings){0});
}

struct strings path_links_and_target(struct arena *arena, const char *path)
{
    struct strings found = {0};
    const char *target = resolve(arena, NULL, path, (struct strings){0}, &found);
    if (target)
        sandbox_list_add(arena, &found, target);
    return found;
}

bool path_of_descriptor(int descriptor, char path[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return read_link(link, path);
}

/* RESOLVE_NO_SYMLINKS would do, but systemd's RestrictSUIDSGID= takes openat2() away. */
int path_open_resolved(const char *path)
{
    char actual[PATH_MAX];
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor < 0 || (path_of_descriptor(descriptor, actual) && text_equal(actual, path)))
        return descriptor;
    close(descriptor);
    errno = ELOOP;
    return -1;
}

const char *path_shown(struct arena *arena, const char *path)
{
    for (const char *mark; (mark = strstr(path, SANDBOX_ANY_USER));)
        path = arena_format(arena, "%.*s${user}%s", (int)(mark - path), path, mark + 1);
    return path;
}
