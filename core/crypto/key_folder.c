#include "core/crypto/key_storage.h"

#include "core/base/file.h"
#include "core/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define KEY_FILE_BYTES_MAX 4096

struct key_folder {
    struct key_storage source;
    char *path;
};

static const char *folder_of(struct key_storage *source)
{
    return CONTAINER_OF(source, struct key_folder, source)->path;
}

static char *key_path(struct key_storage *source, struct arena *arena, int64_t created_at)
{
    return arena_format(arena, "%s/%" PRId64 ".pem", folder_of(source), created_at);
}

/* File times are coarse, so a fresh one may be shared with the next change. */
static bool read_stamp(struct key_storage *source, int64_t *stamp, struct error *error)
{
    struct stat status;
    if (stat(folder_of(source), &status) != 0)
        return error_set(error, "cannot read %s: %m", folder_of(source));
    bool is_settled = llabs((long long)(time(NULL) - status.st_mtim.tv_sec)) > 1;
    uint64_t modified = (uint64_t)status.st_mtim.tv_sec << 30 | (uint64_t)status.st_mtim.tv_nsec;
    *stamp = is_settled ? (int64_t)modified : 0;
    return true;
}

static bool is_key_name(const char *name, int64_t *created_at)
{
    struct slice stem = {name, strcspn(name, ".")};
    return strcmp(name + stem.length, ".pem") == 0 && slice_to_integer(stem, created_at) &&
           *created_at < INT64_MAX;
}

static bool read_key(struct key_storage *source, struct arena *arena, int64_t created_at,
                     struct stored_key **first, struct error *error)
{
    const char *path = key_path(source, arena, created_at);
    struct buffer pem = {.limit = KEY_FILE_BYTES_MAX};
    bool was_read = file_read(path, &pem, error);
    bool just_removed = !was_read && errno == ENOENT;
    if (was_read) {
        struct stored_key *key = arena_new(arena, sizeof *key);
        *key =
            (struct stored_key){created_at, arena_slice(arena, buffer_slice(&pem)), path, *first};
        *first = key;
    }
    buffer_wipe(&pem);
    return was_read || just_removed;
}

static bool list_keys(struct key_storage *source, struct arena *arena, struct stored_key **first,
                      struct error *error)
{
    *first = NULL;
    DIR *folder = opendir(folder_of(source));
    if (!folder)
        return error_set(error, "cannot read %s: %m", folder_of(source));
    bool done = true;
    for (const struct dirent *entry; done && (entry = readdir(folder));) {
        int64_t created_at;
        done = !is_key_name(entry->d_name, &created_at) ||
               read_key(source, arena, created_at, first, error);
    }
    closedir(folder);
    return done;
}

static bool add_key(struct key_storage *source, int64_t created_at, struct slice pem,
                    struct error *error)
{
    struct arena arena = {0};
    bool exists =
        file_create_private(key_path(source, &arena, created_at), pem, error) || errno == EEXIST;
    arena_free(&arena);
    return exists;
}

static bool remove_key(struct key_storage *source, int64_t created_at, struct error *error)
{
    struct arena arena = {0};
    const char *path = key_path(source, &arena, created_at);
    bool removed =
        unlink(path) == 0 || errno == ENOENT || error_set(error, "cannot remove %s: %m", path);
    arena_free(&arena);
    return removed;
}

static void close_folder(struct key_storage *source)
{
    struct key_folder *folder = CONTAINER_OF(source, struct key_folder, source);
    free(folder->path);
    free(folder);
}

struct key_storage *key_folder_open(const char *directory, struct error *error)
{
    struct key_folder *folder = memory_new(sizeof *folder);
    struct arena arena = {0};
    folder->path = memory_string(arena_format(&arena, "%s/keys", directory));
    arena_free(&arena);
    folder->source =
        (struct key_storage){false, read_stamp, list_keys, add_key, remove_key, close_folder};
    if (file_make_private_directory(folder->path, error))
        return &folder->source;
    close_folder(&folder->source);
    return NULL;
}
