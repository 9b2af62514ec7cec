#include "mcp/backend/sandbox/landlock.h"

#include "mcp/backend/sandbox/path.h"

#include <errno.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's values, which Debian 12's headers are too old to have. */
#define FS_TRUNCATE (UINT64_C(1) << 14)
#define FS_IOCTL_DEV (UINT64_C(1) << 15)
#define FS_RESOLVE_UNIX (UINT64_C(1) << 16)
#define SCOPE_ABSTRACT_UNIX_SOCKET (UINT64_C(1) << 0)
#define SCOPE_SIGNAL (UINT64_C(1) << 1)

struct ruleset_attributes {
    uint64_t handled_access_fs;
    uint64_t handled_access_net;
    uint64_t scoped;
};

#define FS_OF_ABI_2 ((LANDLOCK_ACCESS_FS_REFER << 1) - 1)
#define FS_READ                                                                                    \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define FS_OF_A_FILE                                                                               \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |   \
     FS_TRUNCATE | FS_IOCTL_DEV)

/* No path gets FS_RESOLVE_UNIX, so a child reaches only the sockets that its sandbox has made. */
static const uint64_t rights_of[GRANT_KIND_COUNT] = {
    [GRANT_SYSTEM] = FS_READ,
    [GRANT_DEVICE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE,
    [GRANT_LIST] = LANDLOCK_ACCESS_FS_READ_DIR,
    [GRANT_READ] = FS_READ,
    [GRANT_WRITE] = (FS_OF_ABI_2 | FS_TRUNCATE | FS_IOCTL_DEV) &
                    ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK),
};

int landlock_abi(struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi >= LANDLOCK_RENAMES)
        return (int)abi;
    error_set(error,
              "its sandbox needs Landlock, which %s; or set \"sandbox\": false to run it "
              "unconfined",
              abi > 0               ? "is too old in this kernel. Use Linux 5.19 or later"
              : errno == EOPNOTSUPP ? "is switched off. Add landlock to the kernel's lsm= parameter"
                                    : "this kernel lacks or a filter forbids. Use Linux 5.19 or "
                                      "later, and allow the landlock_* system calls in the "
                                      "systemd unit or the container");
    return 0;
}

/* A path that is missing, or closed to the account, needs no rule. */
static bool allow(int ruleset, const char *path, uint64_t rights, struct error *error)
{
    struct stat status;
    int descriptor = path_open_resolved(path);
    if (descriptor < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
               error_set(error, "cannot open %s for its sandbox: %m", path);
    bool is_folder = fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode);
    struct landlock_path_beneath_attr rule = {
        .allowed_access = is_folder ? rights : rights & FS_OF_A_FILE, .parent_fd = descriptor};
    bool done =
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 ||
        error_set(error, "cannot add %s to its sandbox: %m", path);
    close(descriptor);
    return done;
}

bool landlock_confine(int abi, const struct sandbox_grants *grants, struct error *error)
{
    const struct ruleset_attributes handled = {
        .handled_access_fs = FS_OF_ABI_2 | (abi >= LANDLOCK_TRUNCATION ? FS_TRUNCATE : 0) |
                             (abi >= LANDLOCK_DEVICE_IOCTLS ? FS_IOCTL_DEV : 0) |
                             (abi >= LANDLOCK_UNIX_PATHS ? FS_RESOLVE_UNIX : 0),
        .scoped = abi >= LANDLOCK_SCOPES ? SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL : 0,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return error_set(error, "cannot create its sandbox: %m");
    bool done = true;
    for (size_t kind = 0; kind < GRANT_KIND_COUNT; kind++)
        for (size_t i = 0; done && i < grants->paths[kind].count; i++)
            done = allow(ruleset, grants->paths[kind].items[i],
                         rights_of[kind] & handled.handled_access_fs, error);
    done = done && (syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ||
                    error_set(error, "cannot enter its sandbox: %m"));
    close(ruleset);
    return done;
}
