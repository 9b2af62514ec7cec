/*
 * A child can change a path in its memory after we have read it. So a call on a file never goes on:
 * we open the file once, check where that file is, and make the change to it ourselves, with the
 * same account as the child and no capability. A process is named by a number in a register, which
 * cannot change, so those calls do go on.
 */
#include "mcp/backend/sandbox/supervisor.h"

#include "core/base/file.h"
#include "core/base/memory.h"
#include "mcp/backend/sandbox/path.h"
#include "mcp/backend/sandbox/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioprio.h>
#include <poll.h>
#include <pthread.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define NONE (-1)
#define ANCESTORS_MAX 256

enum change {
    CHANGE_MODE,
    CHANGE_OWNER,
    CHANGE_TIMES,
    CHANGE_LENGTH,
};

static const struct file_call {
    int number;
    enum change change;
    int descriptor, path, values, flags; /* which argument each is */
    bool keeps_link;
} file_calls[] = {
    {SCMP_SYS(chmod), CHANGE_MODE, NONE, 0, 1, NONE, false},
    {SCMP_SYS(fchmod), CHANGE_MODE, 0, NONE, 1, NONE, false},
    {SCMP_SYS(fchmodat), CHANGE_MODE, 0, 1, 2, NONE, false},
    {SCMP_SYS(chown), CHANGE_OWNER, NONE, 0, 1, NONE, false},
    {SCMP_SYS(lchown), CHANGE_OWNER, NONE, 0, 1, NONE, true},
    {SCMP_SYS(fchown), CHANGE_OWNER, 0, NONE, 1, NONE, false},
    {SCMP_SYS(fchownat), CHANGE_OWNER, 0, 1, 2, 4, false},
    {SCMP_SYS(utimensat), CHANGE_TIMES, 0, 1, 2, 3, false},
    {SCMP_SYS(truncate), CHANGE_LENGTH, NONE, 0, 1, NONE, false},
};

struct supervisor {
    int listener;
    struct strings writable;
    struct arena arena; /* of one call */
    struct seccomp_notif call;
};

/* Returns how many bytes it read, which is fewer where the caller's memory ends. */
static size_t read_memory(struct supervisor *supervisor, uint64_t address, void *to, size_t size)
{
    int memory = open(arena_format(&supervisor->arena, "/proc/%u/mem", supervisor->call.pid),
                      O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return 0;
    ssize_t count = pread(memory, to, size, (off_t)address);
    close(memory);
    return count > 0 ? (size_t)count : 0;
}

/* Opens, with O_PATH, the file that the caller means. */
static int open_subject(struct supervisor *supervisor, const struct file_call *kind)
{
    struct arena *arena = &supervisor->arena;
    const __u64 *arguments = supervisor->call.data.args;
    int descriptor = kind->descriptor == NONE ? AT_FDCWD : (int)arguments[kind->descriptor];
    int flags = kind->flags == NONE ? 0 : (int)arguments[kind->flags];
    bool has_path = kind->path != NONE && arguments[kind->path] != 0;
    char given[PATH_MAX] = "";
    if (has_path &&
        !memchr(given, '\0', read_memory(supervisor, arguments[kind->path], given, sizeof given))) {
        errno = EFAULT;
        return -1;
    }
    const char *process = arena_format(arena, "/proc/%u", supervisor->call.pid);
    const char *path = descriptor == AT_FDCWD
                           ? arena_format(arena, "%s/cwd", process)
                           : arena_format(arena, "%s/fd/%d", process, descriptor);
    if (!has_path || (!*given && (flags & AT_EMPTY_PATH)))
        return open(path, O_PATH | O_CLOEXEC);
    if (slice_starts_with(slice_of(given), "/proc/self/"))
        path = arena_format(arena, "%s%s", process, given + strlen("/proc/self"));
    else
        path = !*given || *given == '/' ? given : arena_format(arena, "%s/%s", path, given);
    bool keeps_link = kind->keeps_link || (flags & AT_SYMLINK_NOFOLLOW);
    return open(path, O_PATH | O_CLOEXEC | (keeps_link ? O_NOFOLLOW : 0));
}

/* The descriptor's name in /proc leads to that very file, and no further if it is a link. */
static int make_change(struct supervisor *supervisor, const struct file_call *kind, int file)
{
    const char *path = arena_format(&supervisor->arena, "/proc/self/fd/%d", file);
    const __u64 *values = supervisor->call.data.args + kind->values;
    struct timespec times[2];
    if (kind->change == CHANGE_MODE)
        return chmod(path, (mode_t)values[0]);
    if (kind->change == CHANGE_OWNER)
        return chown(path, (uid_t)values[0], (gid_t)values[1]);
    if (kind->change == CHANGE_LENGTH)
        return truncate(path, (off_t)values[0]);
    if (!values[0] || read_memory(supervisor, values[0], times, sizeof times) == sizeof times)
        return utimensat(AT_FDCWD, path, values[0] ? times : NULL, 0);
    errno = EFAULT;
    return -1;
}

/* This and the next return 0 or an errno. */
static int change_file(struct supervisor *supervisor, const struct file_call *kind)
{
    char path[PATH_MAX];
    int file = open_subject(supervisor, kind);
    if (file < 0)
        return errno;
    int failure = EPERM;
    /* A name with the mark for any user would match more than itself. */
    if (path_of_descriptor(file, path) && !strstr(path, SANDBOX_ANY_USER) &&
        path_holder(supervisor->writable, path))
        failure = make_change(supervisor, kind, file) == 0 ? 0 : errno;
    close(file);
    return failure;
}

/* The keeper is a subreaper, so the sandbox's processes and threads are just its descendants. */
static int check_descendant(struct supervisor *supervisor, long process)
{
    for (int i = 0; i < ANCESTORS_MAX && process > 1; i++) {
        struct buffer status = {0};
        struct error ignored;
        file_read(arena_format(&supervisor->arena, "/proc/%ld/stat", process), &status, &ignored);
        const char *after_name = strrchr(buffer_text(&status), ')'); /* ") STATE PARENT" */
        bool exists = after_name && strlen(after_name) > strlen(") S ");
        process = exists ? strtol(after_name + strlen(") S "), NULL, 10) : 0;
        buffer_free(&status);
        if (process == getpid())
            return 0;
        if (!exists && i == 0)
            return ESRCH;
    }
    return EPERM;
}

/* The sandbox has a session of its own, so no other process is in one of its groups. */
static int check_process(struct supervisor *supervisor)
{
    const struct seccomp_data *call = &supervisor->call.data;
    long target = (int)call->args[0];
    if (call->nr == SCMP_SYS(setpriority) || call->nr == SCMP_SYS(ioprio_set)) {
        if (target != (call->nr == SCMP_SYS(setpriority) ? PRIO_PROCESS : IOPRIO_WHO_PROCESS))
            return EPERM;
        target = (int)call->args[1];
    }
    if (call->nr == SCMP_SYS(kill))
        target = labs(target);
    return target == 0 ? 0 : check_descendant(supervisor, target);
}

static struct seccomp_notif_resp decide(struct supervisor *supervisor)
{
    struct seccomp_notif_resp answer = {.id = supervisor->call.id};
    for (size_t i = 0; i < COUNT_OF(file_calls); i++) {
        if (file_calls[i].number == supervisor->call.data.nr) {
            answer.error = -change_file(supervisor, &file_calls[i]);
            return answer;
        }
    }
    answer.error = -check_process(supervisor);
    answer.flags = answer.error ? 0 : (__u32)SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    return answer;
}

static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    struct pollfd watched = {.fd = supervisor->listener, .events = POLLIN};
    while (poll(&watched, 1, -1) < 0 || (watched.revents & POLLIN)) {
        supervisor->call = (struct seccomp_notif){0};
        if (ioctl(supervisor->listener, SECCOMP_IOCTL_NOTIF_RECV, &supervisor->call) != 0)
            continue;
        struct seccomp_notif_resp answer = decide(supervisor);
        ioctl(supervisor->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
        arena_free(&supervisor->arena);
    }
    free(supervisor);
    return NULL;
}

bool supervisor_start(int listener, struct strings writable)
{
    struct supervisor *supervisor = memory_new(sizeof *supervisor);
    *supervisor = (struct supervisor){.listener = listener, .writable = writable};
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, supervise, supervisor)) == 0)
        return pthread_detach(thread) == 0;
    free(supervisor);
    return false;
}
