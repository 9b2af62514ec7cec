#include "mcp/backend/channel/keeper.h"

#include "core/base/buffer.h"
#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/memory.h"
#include "mcp/backend/channel/user_folders.h"
#include "mcp/backend/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CLOSED_INPUT_MS 1000 /* for a server to leave once its input has closed */
#define TERMINATED_MS 2000   /* and then once it has had SIGTERM */
#define KILL_ROUNDS 50
#define KILL_ROUND_MS 100

struct keeper {
    pid_t server; /* also its process group */
    bool server_ended;
    int signals;
};

static _Noreturn void give_up(const char *action, const char *subject)
{
    dprintf(KEEPER_LIFELINE, "cannot %s \"%s\": %s\n", action, subject, strerror(errno));
    _exit(127);
}

static void adopt_environment(void)
{
    char **given = environ;
    size_t count = 0;
    while (given[count])
        count++;
    environ = memory_new((count + 1) * sizeof(*environ));
    for (size_t i = 0, kept = 0; i < count; i++) {
        if (slice_starts_with(slice_of(given[i]), KEEPER_VARIABLE_PREFIX))
            environ[kept++] = given[i] + strlen(KEEPER_VARIABLE_PREFIX);
    }
}

static void become(const char *name, char *const *given, bool is_sandboxed)
{
    const struct passwd *account = getpwnam(name);
    if (!account) {
        dprintf(KEEPER_LIFELINE, "runAs names \"%s\", which is no account of this machine\n", name);
        _exit(127);
    }
    uid_t user = account->pw_uid;
    gid_t group = account->pw_gid;
    if (!is_sandboxed)
        setenv("HOME", account->pw_dir, 0);
    setenv("USER", name, 0);
    setenv("LOGNAME", name, 0);
    if (user == getuid() && user == geteuid())
        return;
    /* Privilege that comes with the file is open to all who can run it, the server among them. */
    if (getauxval(AT_SECURE)) {
        dprintf(KEEPER_LIFELINE, "runAs is refused while postern's file is setuid, setgid or has "
                                 "capabilities; give them to the process (AmbientCapabilities=)\n");
        _exit(127);
    }
    if (geteuid() == 0)
        user_folders_make_for(given, user, group);
    if (initgroups(name, group) != 0 || setresgid(group, group, group) != 0 ||
        setresuid(user, user, user) != 0)
        give_up("run as", name);
}

static void assume_identity(const char *account, bool is_sandboxed)
{
    char **given = environ;
    adopt_environment();
    if (*account)
        become(account, given, is_sandboxed);
    /* What let us change account or bind a low port is not for the server. */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    user_folders_make(given);
}

static _Noreturn void execute(char **command)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], command);
    if (errno != ENOENT || strchr(command[0], '/'))
        give_up("run", command[0]);
    const char *path = getenv("PATH");
    dprintf(KEEPER_LIFELINE, "\"%s\" is not on the PATH, which is %s\n", command[0],
            path ? path : "not set");
    _exit(127);
}

static pid_t start_unconfined(const char *account, const char *directory, char **command)
{
    pid_t server = fork();
    if (server > 0)
        setpgid(server, server);
    if (server != 0)
        return server;
    setpgid(0, 0);
    assume_identity(account, false);
    if (*directory && chdir(directory) != 0)
        give_up("enter the directory", directory);
    execute(command);
}

/* The keeper takes the server's account too, since it changes files on the server's behalf. */
static pid_t start_confined(const char *account, struct sandbox *sandbox, char **command)
{
    struct error error;
    assume_identity(account, true);
    prctl(PR_SET_DUMPABLE, 0);
    if (sandbox_prepare(sandbox, &error)) {
        pid_t server = fork();
        if (server != 0)
            return server > 0 && sandbox_supervise(sandbox, server) ? server : -1;
        if (sandbox_enter(sandbox, &error))
            execute(command);
    }
    dprintf(KEEPER_LIFELINE, "%s\n", error.message);
    _exit(127);
}

/* Whether any descendant is left. As a subreaper, the keeper inherits those that lose a parent. */
static bool reap(struct keeper *keeper)
{
    int status = 0;
    pid_t ended;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended != keeper->server)
            continue;
        keeper->server_ended = true;
        if (WIFEXITED(status))
            dprintf(KEEPER_LIFELINE, "it exited with status %d\n", WEXITSTATUS(status));
        else
            dprintf(KEEPER_LIFELINE, "it was ended by signal %d\n", WTERMSIG(status));
    }
    return ended == 0;
}

/* The next signal, or 0 if the time ran out or `other` became readable first. */
static uint32_t await_signal(const struct keeper *keeper, int other, int timeout_ms)
{
    struct pollfd watched[] = {{.fd = keeper->signals, .events = POLLIN},
                               {.fd = other, .events = POLLIN}};
    struct signalfd_siginfo received;
    if (poll(watched, COUNT_OF(watched), timeout_ms) <= 0 || !(watched[0].revents & POLLIN) ||
        read(keeper->signals, &received, sizeof(received)) != sizeof(received))
        return 0;
    return received.ssi_signo;
}

static bool all_end_within(struct keeper *keeper, int milliseconds)
{
    int64_t deadline = clock_monotonic_ms() + milliseconds;
    while (reap(keeper)) {
        int64_t left = deadline - clock_monotonic_ms();
        if (left <= 0)
            return false;
        await_signal(keeper, -1, (int)left);
    }
    return true;
}

/* The group, and the inherited children that have left it. */
static void signal_all(const struct keeper *keeper, int number)
{
    kill(-keeper->server, number);

    struct buffer children = {0};
    struct error ignored;
    if (file_read("/proc/thread-self/children", &children, &ignored)) {
        struct slice rest = buffer_slice(&children);
        int64_t child;
        for (struct slice field; slice_next(&rest, ' ', &field);) {
            if (slice_to_integer(field, &child) && getpgid((pid_t)child) != keeper->server)
                kill((pid_t)child, number);
        }
    }
    buffer_free(&children);
}

static void end_descendants(struct keeper *keeper)
{
    if (all_end_within(keeper, keeper->server_ended ? 0 : CLOSED_INPUT_MS))
        return;
    signal_all(keeper, SIGTERM);
    if (all_end_within(keeper, TERMINATED_MS))
        return;
    for (int round = 0; round < KILL_ROUNDS; round++) {
        signal_all(keeper, SIGKILL);
        if (all_end_within(keeper, KILL_ROUND_MS))
            return;
    }
}

static int take_signals(void)
{
    sigset_t taken;
    sigemptyset(&taken);
    sigaddset(&taken, SIGCHLD);
    sigaddset(&taken, SIGTERM);
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGHUP);
    sigaddset(&taken, SIGPIPE);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    return signalfd(-1, &taken, SFD_CLOEXEC);
}

int keeper_main(int argc, char **argv)
{
    if (argc < 5 || fcntl(KEEPER_LIFELINE, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("postern: " KEEPER_COMMAND " is for postern's own use\n", stderr);
        return 2;
    }
    closefrom(KEEPER_LIFELINE + 1);
    /* Not by our name, or killing postern by name would take away who clears up after it. */
    prctl(PR_SET_NAME, "mcp-keeper");
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct keeper keeper = {.signals = take_signals()};
    struct sandbox sandbox = {0};
    if (keeper.signals >= 0)
        keeper.server = sandbox_request_from_variables(&sandbox.arena, environ, &sandbox.request)
                            ? start_confined(argv[2], &sandbox, argv + 4)
                            : start_unconfined(argv[2], argv[3], argv + 4);
    if (keeper.server <= 0)
        give_up("start", argv[4]);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);

    while (!keeper.server_ended && await_signal(&keeper, KEEPER_LIFELINE, -1) == SIGCHLD)
        reap(&keeper);
    end_descendants(&keeper);
    _exit(0);
}
