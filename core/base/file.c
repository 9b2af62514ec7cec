#include "core/base/file.h"

#include "core/base/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_keeping_errno(int descriptor)
{
    int cause = errno;
    close(descriptor);
    errno = cause;
}

static bool read_all(int descriptor, struct buffer *contents)
{
    char chunk[4096];
    ssize_t count = 0;
    while (!contents->overflowed && (count = read(descriptor, chunk, sizeof chunk)) != 0) {
        if (count > 0)
            buffer_append(contents, (struct slice){chunk, (size_t)count});
        else if (errno != EINTR)
            break;
    }
    explicit_bzero(chunk, sizeof chunk);
    if (contents->overflowed)
        errno = EFBIG;
    return count == 0 && !contents->overflowed;
}

bool file_read(const char *path, struct buffer *contents, struct error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool done = descriptor >= 0 && read_all(descriptor, contents);
    if (descriptor >= 0)
        close_keeping_errno(descriptor);
    return done || error_set(error, "cannot read %s: %m", path);
}

bool file_write_all(int descriptor, struct slice bytes)
{
    while (bytes.length) {
        ssize_t count = write(descriptor, bytes.data, bytes.length);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return false;
        bytes = slice_after(bytes, count < 0 ? 0 : (size_t)count);
    }
    return true;
}

static bool sync_directory(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool done = fsync(descriptor) == 0;
    close_keeping_errno(descriptor);
    return done;
}

static bool write_private(const char *path, struct slice contents,
                          int (*publish)(const char *, const char *), struct error *error)
{
    struct arena arena = {0};
    const char *directory = dirname(arena_string(&arena, path));
    char *draft = arena_format(&arena, "%s/.draft-XXXXXX", directory);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    bool done = descriptor >= 0 && file_write_all(descriptor, contents) && fsync(descriptor) == 0 &&
                publish(draft, path) == 0 && sync_directory(directory);
    int cause = errno;
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
    }
    arena_free(&arena);
    errno = cause;
    return done || error_set(error, "cannot create %s: %m", path);
}

/* Unlike rename(), link() never replaces, so two processes that race agree on one file. */
bool file_create_private(const char *path, struct slice contents, struct error *error)
{
    return write_private(path, contents, link, error);
}

bool file_replace_private(const char *path, struct slice contents, struct error *error)
{
    return write_private(path, contents, rename, error);
}

bool file_make_private_directory(const char *path, struct error *error)
{
    struct arena arena = {0};
    char *partial = arena_format(&arena, "%s/", path);
    bool done = true;
    for (char *slash = strchr(partial + 1, '/'); slash && done; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        done = stat(partial, &status) == 0 || mkdir(partial, 0700) == 0 || errno == EEXIST ||
               error_set(error, "cannot create the directory %s: %m", partial);
        *slash = '/';
    }
    arena_free(&arena);
    return done;
}
