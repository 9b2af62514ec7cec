#include "store/backup/work.h"

#include "core/base/text.h"
#include "store/sqlite/driver.h"
#include "store/vault/vault.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

const char *work_path(struct work *work, const char *name)
{
    return arena_format(&work->arena, "%s/%s", work->directory, name);
}

static bool is_acme_name(const char *name)
{
    if (!slice_starts_with(slice_of(name), "acme/"))
        return false;
    const char *file = name + strlen("acme/");
    return text_equal(file, "account.key") ||
           (slice_ends_with(slice_of(file), ".pem") &&
            !file[strspn(file, "abcdefghijklmnopqrstuvwxyz0123456789-.")]);
}

bool work_is_key_name(const char *name)
{
    struct slice stem = slice_after(slice_of(name), strlen("keys/"));
    int64_t number = 0;
    return text_equal(name, "mac.key") || text_equal(name, VAULT_KEY_NAME) || is_acme_name(name) ||
           (slice_starts_with(slice_of(name), "keys/") && slice_ends_with(stem, ".pem") &&
            slice_to_integer(slice_first(stem, stem.length - strlen(".pem")), &number));
}

static void unmap(void *mapping)
{
    const struct slice *bytes = mapping;
    munmap((void *)bytes->data, bytes->length);
}

struct slice work_map_file(struct work *work, const char *path)
{
    struct slice *bytes = arena_new(&work->arena, sizeof *bytes);
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
        const char *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
        *bytes = data == MAP_FAILED ? SLICE_ABSENT : (struct slice){data, size};
    }
    if (!bytes->data)
        error_set(work->error, "cannot read %s: %m", path);
    if (bytes->length)
        arena_defer(&work->arena, unmap, bytes);
    if (descriptor >= 0)
        close(descriptor);
    return *bytes;
}

struct database *work_open_database(struct work *work, const char *path)
{
    return sqlite_open(path, DATABASE_WRITER, NULL, work->log, work->error);
}

bool work_close_database(struct work *work, struct database *database, const char *action)
{
    bool done = !database->failure ||
                error_set(work->error, "cannot %s: %s", action, database->reason.message);
    database_close(database);
    return done;
}
