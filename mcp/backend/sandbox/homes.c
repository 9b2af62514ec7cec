#include "mcp/backend/sandbox/homes.h"

#include "core/base/file.h"
#include "mcp/backend/sandbox/path.h"
#include "mcp/backend/sandbox/tree.h"
#include "store/accounts/users.h"
#include "store/oauth/clients.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define USER_PREFIX "user-"
#define CLIENT_PREFIX "client-"
#define WARM_UP "warm-up"

const char *homes_in(struct arena *arena, const char *data_directory)
{
    return data_directory ? arena_format(arena, "%s/homes", data_directory) : NULL;
}

/* Several data directories may share an account of runAs, and each knows only its own users. */
static const char *homes_of(struct arena *arena, const char *data_directory,
                            const char *account_homes)
{
    if (!account_homes)
        return homes_in(arena, data_directory);
    const char *resolved = path_resolve(arena, NULL, data_directory, (struct strings){0});
    return arena_format(arena, "%s/%.8s", account_homes,
                        service_binding(arena, "", resolved ? resolved : "", (struct strings){0}));
}

void homes_choose(struct arena *arena, struct sandbox_request *request, const char *data_directory,
                  const struct backend_settings *settings, const struct principal *principal)
{
    const char *owner = settings->shared ? "shared" : WARM_UP;
    if (principal)
        owner = principal->user_id ? arena_format(arena, USER_PREFIX "%s", principal->user_id)
                                   : arena_format(arena, CLIENT_PREFIX "%s", principal->client_id);
    sandbox_request_add(arena, request, SANDBOX_OWNER, owner);
    sandbox_request_add(arena, request, SANDBOX_HOME_NAME, settings->sandbox.home_name);
    sandbox_request_add(arena, request, SANDBOX_HOMES,
                        homes_of(arena, data_directory, settings->sandbox.account_homes));
}

/* The lock lasts until the descriptor is closed, or the keeper ends. */
static int lock_folder(const char *path, int operation)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, operation) == 0)
        return folder;
    close(folder);
    return -1;
}

/* No service's name starts with a dot. The home appears whole, or not at all. */
static bool copy_home(struct arena *arena, const char *original, const char *home)
{
    const char *draft =
        arena_format(arena, "%s/.%s", path_parent(arena, home), strrchr(home, '/') + 1);
    return access(home, F_OK) == 0 ||
           (tree_remove(AT_FDCWD, draft) && tree_copy(original, draft, home) &&
            rename(draft, home) == 0);
}

/* A warm-up's keeper holds a shared lock on its home, so nothing writes to one that is copied. */
static bool make_home(struct arena *arena, const char *original, const char *home, bool is_shared)
{
    if (text_equal(home, original))
        return lock_folder(original, LOCK_SH) >= 0;
    if (access(home, F_OK) == 0)
        return true;
    if (is_shared)
        return mkdir(home, S_IRWXU) == 0 || access(home, F_OK) == 0;
    int lock = lock_folder(original, LOCK_EX);
    if (lock < 0)
        return false;
    bool done = copy_home(arena, original, home);
    close(lock);
    return done;
}

const char *homes_prepare(struct arena *arena, const struct sandbox_request *request,
                          struct error *error)
{
    const char *homes = sandbox_request_get(request, SANDBOX_HOMES);
    const char *owner = sandbox_request_get(request, SANDBOX_OWNER);
    const char *name = sandbox_request_get(request, SANDBOX_HOME_NAME);
    if (!homes || !owner || !name || strchr(owner, '/') ||
        !(homes = path_resolve(arena, NULL, homes, (struct strings){0}))) {
        error_set(error, "cannot name its sandbox's home");
        return NULL;
    }
    const char *original = arena_format(arena, "%s/" WARM_UP "/%s", homes, name);
    const char *home = arena_format(arena, "%s/%s/%s", homes, owner, name);
    bool done = file_make_private_directory(original, error) &&
                file_make_private_directory(path_parent(arena, home), error) &&
                (make_home(arena, original, home, text_equal(owner, "shared")) ||
                 error_set(error, "cannot make its sandbox's home %s: %m", home));
    return done ? home : NULL;
}

/* If the store cannot be read, nobody is gone. */
static bool is_gone(struct store *store, const char *owner)
{
    struct arena arena = {0};
    enum store_result found = STORE_OK;
    if (slice_starts_with(slice_of(owner), USER_PREFIX))
        found =
            store_find_user_by_id(store, &arena, owner + strlen(USER_PREFIX), &(struct user){0});
    else if (slice_starts_with(slice_of(owner), CLIENT_PREFIX))
        found = store_find_client(store, &arena, owner + strlen(CLIENT_PREFIX),
                                  &(struct stored_client){0});
    arena_free(&arena);
    return found == STORE_NOT_FOUND;
}

/* Files are touched as `account`, by this thread alone, and the store as ourselves. */
static void sweep(const char *homes, uid_t account, struct store *store)
{
    setfsuid(account);
    DIR *owners = store ? opendir(homes) : NULL;
    if (!store)
        tree_remove(AT_FDCWD, homes);
    setfsuid(geteuid());
    if (!owners)
        return;
    for (const struct dirent *entry; (entry = readdir(owners));) {
        if (!is_gone(store, entry->d_name))
            continue;
        setfsuid(account);
        tree_remove(dirfd(owners), entry->d_name);
        setfsuid(geteuid());
    }
    closedir(owners);
}

void homes_sweep(const char *data_directory, const struct policy *policy, struct store *store)
{
    struct arena arena = {0};
    sweep(homes_of(&arena, data_directory, NULL), geteuid(), store);
    for (size_t i = 0; policy && i < policy->service_count; i++) {
        const struct sandbox_settings *sandbox = &policy->services[i].backend.sandbox;
        if (sandbox->account_homes)
            sweep(homes_of(&arena, data_directory, sandbox->account_homes), sandbox->account_id,
                  store);
    }
    arena_free(&arena);
}
