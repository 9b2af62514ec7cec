#include "mcp/backend/sandbox/tree.h"

#include "core/base/arena.h"
#include "core/base/text.h"
#include "mcp/backend/sandbox/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEPTH_MAX 64 /* each level holds descriptors */
#define REMOVAL_PASSES 64
#define OPEN_FLAGS (O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK)

static DIR *open_folder(int parent, const char *name)
{
    int descriptor = openat(parent, name, O_RDONLY | O_DIRECTORY | OPEN_FLAGS);
    return descriptor < 0 ? NULL : fdopendir(descriptor);
}

static const char *next_name(DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            return entry->d_name;
    return NULL;
}

struct copy {
    const char *from;
    const char *final;
};

/* The times are kept, since Python's compiled files depend on them. */
static bool copy_file(int from, int to, const char *name, const struct stat *status)
{
    int source = openat(from, name, O_RDONLY | OPEN_FLAGS);
    if (source < 0)
        return false;
    int target = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS, status->st_mode & 0777);
    ssize_t count = target < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(target, source, NULL, INT_MAX);
    bool done =
        count == 0 && futimens(target, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
    close(source);
    return target >= 0 && close(target) == 0 && done;
}

static bool copy_link(const struct copy *copy, int from, int to, const char *name)
{
    char target[PATH_MAX] = "";
    if (readlinkat(from, name, target, sizeof target - 1) < 0)
        return false;
    struct arena arena = {0};
    const char *moved = slice_starts_with(slice_of(target), arena_format(&arena, "%s/", copy->from))
                            ? arena_format(&arena, "%s%s", copy->final, target + strlen(copy->from))
                            : target;
    bool done = symlinkat(moved, to, name) == 0;
    arena_free(&arena);
    return done;
}

/* Sockets and pipes are left out, and so is what lies deeper than DEPTH_MAX. */
static bool copy_folder(const struct copy *copy, int from, const char *from_name, int to,
                        const char *to_name, int depth)
{
    DIR *source = mkdirat(to, to_name, S_IRWXU) == 0 ? open_folder(from, from_name) : NULL;
    if (!source)
        return false;
    int target = openat(to, to_name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int inside = dirfd(source);
    bool done = target >= 0 && inside >= 0;
    for (const char *name; done && (name = next_name(source));) {
        struct stat status;
        done = fstatat(inside, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (done && S_ISREG(status.st_mode))
            done = copy_file(inside, target, name, &status);
        else if (done && S_ISLNK(status.st_mode))
            done = copy_link(copy, inside, target, name);
        else if (done && S_ISDIR(status.st_mode) && depth < DEPTH_MAX)
            done = copy_folder(copy, inside, name, target, name, depth + 1);
    }
    if (target >= 0)
        close(target);
    closedir(source);
    return done;
}

bool tree_copy(const char *from, const char *to, const char *final)
{
    return copy_folder(&(struct copy){from, final}, AT_FDCWD, from, AT_FDCWD, to, 0);
}

/* A folder that lies too deep is moved up to `top`, where the next pass finds it. */
static bool remove_entry(int top, int parent, const char *name, int depth)
{
    struct stat status;
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if ((status.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    if (depth == DEPTH_MAX) {
        char moved[64];
        snprintf(moved, sizeof moved, "deep-%ju", (uintmax_t)status.st_ino);
        return renameat(parent, name, top, moved) == 0;
    }
    DIR *folder = open_folder(parent, name);
    if (!folder)
        return false;
    int inside = dirfd(folder);
    for (const char *inner; inside >= 0 && (inner = next_name(folder));)
        remove_entry(depth ? top : inside, inside, inner, depth + 1);
    closedir(folder);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool tree_remove(int parent, const char *name)
{
    for (int pass = 0; pass < REMOVAL_PASSES; pass++)
        if (remove_entry(parent, parent, name, 0))
            return true;
    return false;
}
