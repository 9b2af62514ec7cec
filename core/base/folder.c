#include "core/base/folder.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *folder_create(struct arena *arena, const char *prefix, struct error *error)
{
    const char *path = mkdtemp(arena_format(arena, "%sXXXXXX", prefix));
    if (!path)
        error_set(error, "cannot create the directory %sXXXXXX: %m", prefix);
    return path;
}

const char *folder_create_temporary(struct arena *arena, const char *prefix, struct error *error)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    return folder_create(arena, arena_format(arena, "%s/%s", parent, prefix), error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool folder_sync(const char *path, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool done = (descriptor >= 0 && fsync(descriptor) == 0) ||
                error_set(error, "cannot write %s to the disk: %m", path);
    if (descriptor >= 0)
        close(descriptor);
    return done;
}

/* Removable media may have no hard links, and network file systems may lack RENAME_NOREPLACE. */
bool folder_publish(const char *draft, const char *path, struct error *error)
{
    if (link(draft, path) != 0 && renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) != 0)
        return error_set(error, "cannot create %s: %m", path);
    struct arena arena = {0};
    bool done = folder_sync(dirname(arena_string(&arena, path)), error);
    arena_free(&arena);
    return done;
}
