#include "app/cli/init.h"

#include "app/cli/command.h"
#include "core/base/memory.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const int awaited_signals[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT};

static void reap(pid_t command)
{
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        if (ended == command)
            _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* A terminal sends Ctrl-C to both processes, and a second SIGINT would cut a shutdown short. */
static bool has_reached_both(const siginfo_t *received)
{
    return received->si_signo == SIGINT && received->si_code == SI_KERNEL;
}

static _Noreturn void supervise(pid_t command, const sigset_t *awaited)
{
    for (;;) {
        siginfo_t received;
        int number = sigwaitinfo(awaited, &received);
        if (number == SIGCHLD)
            reap(command);
        else if (number > 0 && !has_reached_both(&received))
            kill(command, number);
    }
}

void init_fork_if_first(void)
{
    if (getpid() != 1)
        return;
    sigset_t awaited;
    sigset_t usual;
    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT_OF(awaited_signals); i++)
        sigaddset(&awaited, awaited_signals[i]);
    signal(SIGCHLD, SIG_DFL); /* were it ignored, no exit status could be read */
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    pid_t command = fork();
    if (command < 0)
        _exit((int)command_fail(EXIT_FAILED, "cannot start a process: %m"));
    if (command > 0)
        supervise(command, &awaited);
    sigprocmask(SIG_SETMASK, &usual, NULL);
}
