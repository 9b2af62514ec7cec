#include "app/server/restore.h"

#include "app/acme/files.h"
#include "app/server/lock.h"
#include "app/server/move.h"
#include "core/base/file.h"
#include "core/base/folder.h"
#include "core/base/memory.h"
#include "core/crypto/keyring.h"
#include "core/crypto/seal.h"
#include "store/backup/restore.h"
#include "store/mcp/services.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGE_PREFIX ".restore-"

/*
 * The database is moved out first and moved in last, so a crash never leaves it without its
 * write-ahead log or its keys.
 */
static const char *const parts[] = {
    "control",        "keys",           "mac.key",    "vault.key", "postern.db-journal",
    "postern.db-shm", "postern.db-wal", "postern.db",
};

/* Files that root restored could not be read by the account that serves. */
static bool is_ours(const char *directory, struct error *error)
{
    struct stat status;
    if (stat(directory, &status) != 0)
        return error_set(error, "cannot use the data directory %s: %m", directory);
    return status.st_uid == geteuid() ||
           error_set(error, "%s belongs to another account; restore as that one, with sudo -u",
                     directory);
}

/* `postern stdio` or a sqlite3 shell would go on with the old file. Each holds a lock on it. */
static bool is_unused(struct arena *arena, const char *directory, struct error *error)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int descriptor = open(arena_format(arena, "%s/postern.db", directory), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return true;
    bool used = fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return !used || error_set(error, "process %d has the database open; end it first", lock.l_pid);
}

static bool prepare_database(struct restoration *restoration, struct arena *arena,
                             const char *stage, struct error *error)
{
    struct served_list served = {0};
    struct store *store = store_open(stage, restoration->clock, restoration->log, error);
    if (!store)
        return false;
    bool done = store_list_services(store, arena, &served) == STORE_OK &&
                store_note_restored(store, restoration->revoke_all) == STORE_OK;
    done = done ? move_keys_to_files(store, stage, error)
                : error_set(error, "the backup's database cannot be used");
    store_close(store);
    restoration->public_url = served.public_url;
    restoration->has_own_vault_key = served.vault_key_file != NULL;
    return done;
}

static bool prepare_keys(const struct restoration *restoration, struct arena *arena,
                         const char *stage, struct error *error)
{
    /* A server that checks by JWKS would otherwise accept the revoked tokens until they expire. */
    if (restoration->revoke_all)
        folder_remove(arena_format(arena, "%s/keys", stage));
    struct sealer *sealer = sealer_open(stage, error);
    struct keyring *keyring =
        sealer ? keyring_open(stage, restoration->clock, restoration->log, error) : NULL;
    bool done = keyring != NULL;
    keyring_close(keyring);
    sealer_close(sealer);
    return done;
}

enum direction {
    INWARD,
    OUTWARD
};

static bool move_part(struct arena *arena, const char *part, const char *from, const char *to)
{
    const char *source = arena_format(arena, "%s/%s", from, part);
    const char *target = arena_format(arena, "%s/%s", to, part);
    return rename(source, target) == 0 || errno == ENOENT;
}

static const char *part_at(enum direction direction, size_t turn)
{
    return parts[direction == INWARD ? turn : COUNT_OF(parts) - 1 - turn];
}

/* Moves all the parts, or none. */
static bool move_parts(struct arena *arena, enum direction direction, const char *from,
                       const char *to, struct error *error)
{
    for (size_t moved = 0; moved < COUNT_OF(parts); moved++) {
        if (move_part(arena, part_at(direction, moved), from, to))
            continue;
        error_set(error, "cannot move %s/%s: %m", from, part_at(direction, moved));
        while (moved-- > 0)
            move_part(arena, part_at(direction, moved), to, from);
        return false;
    }
    return true;
}

static bool swap_files(struct restoration *restoration, struct arena *arena, const char *stage,
                       struct error *error)
{
    const char *directory = restoration->directory;
    const char *aside =
        folder_create(arena, arena_format(arena, "%s/before-restore-", directory), error);
    if (!aside)
        return false;
    bool done =
        (!restoration->database || move_to_postgres(restoration, arena, stage, aside, error)) &&
        move_parts(arena, OUTWARD, directory, aside, error);
    if (done &&
        !(folder_sync(aside, error) && move_parts(arena, INWARD, stage, directory, error))) {
        move_parts(arena, INWARD, aside, directory, error);
        done = false;
    }
    restoration->may_have_changed |= done;
    restoration->set_aside = rmdir(aside) == 0 ? NULL : aside;
    return done && folder_sync(directory, error);
}

/* What an interrupted restore left. The lock on the directory proves that none is running. */
static void remove_old_stages(struct arena *arena, const char *directory)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (fnmatch(STAGE_PREFIX "??????", entry->d_name, 0) == 0)
            folder_remove(arena_format(arena, "%s/%s", directory, entry->d_name));
    }
    closedir(entries);
}

bool restore_backup(struct restoration *restoration, struct arena *arena, struct error *error)
{
    const char *directory = restoration->directory;
    if (!file_make_private_directory(directory, error) || !is_ours(directory, error))
        return false;
    int lock = server_lock(directory, error);
    if (lock < 0)
        return false;
    const char *stage =
        folder_create(arena, arena_format(arena, "%s/" STAGE_PREFIX, directory), error);
    bool done = stage && store_unpack_backup(restoration->file, stage, restoration->log, error) &&
                prepare_database(restoration, arena, stage, error) &&
                prepare_keys(restoration, arena, stage, error) &&
                is_unused(arena, directory, error) && acme_files_adopt(stage, directory, error) &&
                swap_files(restoration, arena, stage, error);
    if (stage)
        folder_remove(stage);
    if (done)
        remove_old_stages(arena, directory);
    /*
     * Makes a directory that was created by hand private, as for a new database. A shared
     * directory, which has the sticky bit, is left alone.
     */
    struct stat status;
    if (done && fstat(lock, &status) == 0 && !(status.st_mode & S_ISVTX))
        fchmod(lock, 0700);
    close(lock);
    return done;
}
