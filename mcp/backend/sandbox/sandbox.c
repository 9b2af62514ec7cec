#include "mcp/backend/sandbox/sandbox.h"

#include "mcp/backend/sandbox/filter.h"
#include "mcp/backend/sandbox/homes.h"
#include "mcp/backend/sandbox/landlock.h"
#include "mcp/backend/sandbox/path.h"
#include "mcp/backend/sandbox/supervisor.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* With no new privileges, not even root gets its capabilities back by executing a program. */
static bool drop_privileges(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            syscall(SYS_capset, &header, none) == 0) ||
           error_set(error, "cannot give up privileges for its sandbox: %m");
}

/* Without a node_modules here, npm would take a folder above for its project, and be refused. */
static void move_in(struct sandbox *sandbox, const char *home)
{
    const char *temporary = arena_format(&sandbox->arena, "%s/tmp", home);
    mkdir(temporary, S_IRWXU);
    mkdir(arena_format(&sandbox->arena, "%s/node_modules", home), S_IRWXU);
    setenv("HOME", home, 0);
    setenv("TMPDIR", temporary, 0);
    sandbox_list_add(&sandbox->arena, &sandbox->grants.paths[GRANT_WRITE], home);
}

bool sandbox_prepare(struct sandbox *sandbox, struct error *error)
{
    const char *home = NULL;
    int64_t abi = 0;
    slice_to_integer(slice_of(sandbox_request_get(&sandbox->request, SANDBOX_ABI)), &abi);
    if ((sandbox->abi = (int)abi) < LANDLOCK_RENAMES)
        return error_set(error, "its sandbox needs Landlock, which this kernel does not offer");
    if (!drop_privileges(error))
        return false;
    /* This user's folder may be an administrator's link, whose target the list does not have. */
    grants_add_writable(&sandbox->arena, &sandbox->request,
                        &sandbox->request.fields[SANDBOX_WRITABLE]);
    if (grants_decide(&sandbox->arena, &sandbox->request, &sandbox->grants, error) != GRANTS_OK ||
        !(home = homes_prepare(&sandbox->arena, &sandbox->request, error)))
        return false;
    move_in(sandbox, home);
    const char *directory = sandbox->grants.directory ? sandbox->grants.directory : home;
    if (chdir(directory) != 0)
        return error_set(error, "cannot enter the directory \"%s\": %m", directory);
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sandbox->handover) == 0 ||
           error_set(error, "cannot prepare its sandbox: %m");
}

/* Sends `descriptor`, or if that is -1, receives one. Returns it, or -1. */
static int pass_descriptor(int socket, int descriptor)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    if ((descriptor < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) != 1)
        return -1;
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}

bool sandbox_enter(struct sandbox *sandbox, struct error *error)
{
    /* Away from the keeper's session, or the server could join its group and signal that. */
    if (setsid() < 0)
        return error_set(error, "cannot start a session for its sandbox: %m");
    sandbox_list_add(&sandbox->arena, &sandbox->grants.paths[GRANT_READ],
                     arena_format(&sandbox->arena, "/proc/%d", getpid()));
    if (!landlock_confine(sandbox->abi, &sandbox->grants, error))
        return false;
    bool offline = sandbox_request_get(&sandbox->request, SANDBOX_OFFLINE) != NULL;
    int listener = filter_install(sandbox->abi, offline, error);
    return listener >= 0 && (pass_descriptor(sandbox->handover[1], listener) >= 0 ||
                             error_set(error, "cannot hand over its sandbox's filter: %m"));
}

bool sandbox_supervise(struct sandbox *sandbox, int server)
{
    /* Kept open, since a rule is tied to an inode, and /proc makes new ones for unused names. */
    path_open_resolved(arena_format(&sandbox->arena, "/proc/%d", server));
    close(sandbox->handover[1]);
    int listener = pass_descriptor(sandbox->handover[0], -1);
    close(sandbox->handover[0]);
    return listener < 0 || supervisor_start(listener, sandbox->grants.paths[GRANT_WRITE]);
}
