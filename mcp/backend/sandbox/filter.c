#include "mcp/backend/sandbox/filter.h"

#include "core/base/memory.h"
#include "mcp/backend/sandbox/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS) /* callers fall back to an older call */
#define ASK SCMP_ACT_NOTIFY           /* supervisor.c decides */

/* The kernel ignores the upper half of an int argument, so a comparison has to as well. */
#define IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)
#define IS_NOT(index, value) SCMP_CMP(index, SCMP_CMP_NE, value, 0)
#define HAS(index, mask, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value)
#define ALWAYS ((struct scmp_arg_cmp){0})

struct filter {
    scmp_filter_ctx context;
    int status; /* the first failure */
};

/* `calls` are separated by spaces. libseccomp passes over one that this architecture lacks. */
static void add(struct filter *filter, uint32_t action, const char *calls, struct scmp_arg_cmp when)
{
    struct arena arena = {0};
    struct strings names = strings_split(&arena, calls);
    for (size_t i = 0; i < names.count && filter->status == 0; i++) {
        int number = seccomp_syscall_resolve_name(names.items[i]);
        filter->status =
            seccomp_rule_add_array(filter->context, action, number, when.op != 0, &when);
    }
    arena_free(&arena);
}

/* Landlock does not cover a file's mode, owner, times, attributes or flags. */
static void add_file_rules(struct filter *filter, int abi)
{
    add(filter, ASK, "chmod fchmod fchmodat chown lchown fchown fchownat utimensat", ALWAYS);
    add(filter, REFUSE, "utime utimes futimesat chown32 lchown32 fchown32", ALWAYS);
    add(filter, ABSENT, "utimensat_time64 openat2", ALWAYS);
    add(filter, SCMP_ACT_ERRNO(ENOTSUP),
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", ALWAYS);
    static const uint32_t requests[] = {FS_IOC_SETFLAGS,      FS_IOC_FSSETXATTR, FS_IOC_SETVERSION,
                                        FS_IOC_ENABLE_VERITY, TIOCSTI,           TIOCLINUX};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        add(filter, REFUSE, "ioctl", IS(1, requests[i]));
    /* A detached mount gives files other names, and the supervisor judges a file by its name. */
    add(filter, REFUSE, "open_tree fsopen fspick fsmount move_mount mount_setattr", ALWAYS);
    /* This mode neither reads nor writes, so Landlock would let it open any file. */
    add(filter, REFUSE, "open", HAS(1, O_ACCMODE, O_ACCMODE));
    add(filter, REFUSE, "openat", HAS(2, O_ACCMODE, O_ACCMODE));
    if (abi >= LANDLOCK_TRUNCATION)
        return;
    add(filter, ASK, "truncate", ALWAYS);
    add(filter, REFUSE, "truncate64", ALWAYS);
    add(filter, REFUSE, "open", HAS(1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC));
    add(filter, REFUSE, "openat", HAS(2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC));
}

/* Landlock itself stops ptrace(), process_vm_readv(), pidfd_getfd() and their like. */
static void add_process_rules(struct filter *filter, int abi)
{
    add(filter, ASK, "prlimit64 sched_setaffinity sched_setattr sched_setparam sched_setscheduler",
        IS_NOT(0, 0));
    add(filter, ASK, "setpriority ioprio_set", ALWAYS);
    if (abi >= LANDLOCK_SCOPES)
        return;
    add(filter, ASK, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo",
        IS_NOT(0, (scmp_datum_t)getpid()));
    add(filter, ABSENT, "pidfd_send_signal", ALWAYS);
    add(filter, REFUSE, "fcntl fcntl64", IS(1, F_SETOWN));
    add(filter, REFUSE, "fcntl fcntl64", IS(1, F_SETOWN_EX));
    add(filter, REFUSE, "ioctl", IS(1, FIOSETOWN));
    add(filter, REFUSE, "ioctl", IS(1, SIOCSPGRP));
}

/* Listing the network interfaces, as getaddrinfo() does, takes NETLINK_ROUTE. */
static void add_socket_rules(struct filter *filter, int abi, bool offline)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EACCES);
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++) {
        bool is_ip = family == AF_INET || family == AF_INET6;
        if (!(is_ip && !offline) && !(family == AF_UNIX && abi >= LANDLOCK_UNIX_PATHS))
            add(filter, refuse, "socket", SCMP_A0(SCMP_CMP_EQ, family, 0));
    }
    add(filter, refuse, "socket", SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    if (filter->status == 0)
        filter->status =
            seccomp_rule_add(filter->context, refuse, SCMP_SYS(socket), 2,
                             SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0), IS_NOT(2, NETLINK_ROUTE));
    add(filter, refuse, "socketpair", IS_NOT(0, AF_UNIX));
    add(filter, refuse, "socketcall", ALWAYS);
    /* One of a pair of SOCK_DGRAM (2) or SOCK_RAW (3) can send to any other socket. */
    if (abi < LANDLOCK_UNIX_PATHS)
        add(filter, refuse, "socketpair", HAS(1, 0xe, SOCK_DGRAM));
}

static void add_other_rules(struct filter *filter)
{
    /* What all the processes of an account share. */
    add(filter, REFUSE,
        "add_key request_key keyctl ipc shmget shmat shmctl semget semop semtimedop "
        "semtimedop_time64 semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink",
        ALWAYS);
    /* No filter sees what io_uring does. */
    add(filter, ABSENT, "io_uring_setup io_uring_enter io_uring_register", ALWAYS);
    add(filter, REFUSE, "bpf perf_event_open userfaultfd syslog", ALWAYS);
    /* A process that outlived its keeper could otherwise become its own supervisor. */
    add(filter, REFUSE, "seccomp",
        HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_NEW_LISTENER));
}

/*
 * The rules above consider the calls of Linux 6.1, which end at set_mempolicy_home_node. Later ones
 * include fchmodat2() and setxattrat(), and libseccomp has no rule for a range of numbers.
 */
static bool hide_newer_calls(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, __NR_set_mempolicy_home_node, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, ABSENT),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}) ==
           0;
}

/* The filter knows only the native architecture, and ends a process that uses another's calls. */
int filter_install(int landlock_abi, bool offline, struct error *error)
{
    struct filter filter = {memory_check(seccomp_init(SCMP_ACT_ALLOW)), 0};
    seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_attr_set(filter.context, SCMP_FLTATR_API_SYSRAWRC, 1);
    add_file_rules(&filter, landlock_abi);
    add_process_rules(&filter, landlock_abi);
    add_socket_rules(&filter, landlock_abi, offline);
    add_other_rules(&filter);
    if (filter.status == 0)
        filter.status = hide_newer_calls() ? seccomp_load(filter.context) : -errno;
    int listener = filter.status == 0 ? seccomp_notify_fd(filter.context) : filter.status;
    seccomp_release(filter.context);
    if (listener >= 0)
        return listener;
    error_set(error, "cannot install its sandbox's seccomp filter: %s",
              listener == -EBUSY ? "the container already supervises system calls"
                                 : strerror(-listener));
    return -1;
}
