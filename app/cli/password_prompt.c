#include "app/cli/password_prompt.h"

#include "core/base/memory.h"
#include "core/crypto/password.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

/* A line that is cut here is still too long for a password once it is composed. */
#define LINE_BYTES_MAX 4096
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Unbuffered, so that no copy stays in stdio. NULL if interrupted, or if it holds NUL. */
static const char *read_line(struct arena *arena)
{
    char *line = arena_new(arena, LINE_BYTES_MAX + 1);
    size_t length = 0;
    ssize_t count = 0;
    while (length < LINE_BYTES_MAX && (count = read(STDIN_FILENO, line + length, 1)) == 1 &&
           line[length] != '\n')
        length++;
    length -= length && line[length - 1] == '\r';
    line[length] = '\0';
    if (count < 0 || slice_contains((struct slice){line, length}, '\0'))
        return NULL;
    /* An editor may start a file with this mark, which nobody could type when signing in. */
    return line +
           (slice_starts_with(slice_of(line), BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

static void interrupt_read(int number)
{
    (void)number;
}

/*
 * A signal must not leave the terminal without its echo, so it only ends the read. That goes for
 * Ctrl-Z too, after which a shell would hand the terminal back with the echo on.
 */
static const char *ask(struct arena *arena, const struct termios *normal, const char *question)
{
    static const int signals[] = {SIGINT, SIGQUIT, SIGTSTP, SIGTERM, SIGHUP};
    struct sigaction previous[COUNT_OF(signals)];
    /*
     * The signals are blocked until ppoll(), so that one that arrives just before it is not lost.
     */
    sigset_t held;
    sigset_t usual;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&held, signals[i]);
    sigprocmask(SIG_BLOCK, &held, &usual);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = interrupt_read}, &previous[i]);
    struct termios quiet = *normal;
    quiet.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    fputs(question, stderr);
    bool has_line = ppoll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, NULL, &usual) > 0;
    sigprocmask(SIG_SETMASK, &usual, NULL);
    const char *answer = has_line ? read_line(arena) : NULL;
    /* What was typed and not read must not reach the shell. */
    tcsetattr(STDIN_FILENO, answer ? TCSANOW : TCSAFLUSH, normal);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &previous[i], NULL);
    fputc('\n', stderr);
    return answer;
}

const char *password_prompt_line(struct arena *arena, const char *question)
{
    struct termios normal;
    const char *line = tcgetattr(STDIN_FILENO, &normal) == 0 ? ask(arena, &normal, question) : NULL;
    /* A terminal drops what goes past its line of 4,095 bytes, and does not say so. */
    return slice_of(line).length < LINE_BYTES_MAX - 1 ? line : NULL;
}

enum exit_status password_prompt(struct invocation *invocation, const char **hash)
{
    struct arena *arena = &invocation->arena;
    struct termios normal;
    bool from_stdin = flag_is_set(invocation, "password-stdin");
    if (!from_stdin && tcgetattr(STDIN_FILENO, &normal) != 0)
        return command_fail(EXIT_USAGE, "there is no terminal to ask for a password on; "
                                        "pipe it in with --password-stdin");
    const char *password = from_stdin ? read_line(arena) : ask(arena, &normal, "Password: ");
    if (!password)
        return command_fail(EXIT_FAILED, "no password was read");
    const char *problem = password_problem(password);
    if (problem)
        return command_fail(EXIT_USAGE, "%s", problem);
    const char *repeated = from_stdin ? password : ask(arena, &normal, "Once more: ");
    if (!repeated || !password_is_same(password, repeated))
        return command_fail(EXIT_FAILED, "the two passwords differ");
    *hash = password_hash(arena, password);
    return *hash ? EXIT_DONE : command_fail(EXIT_FAILED, "there is no memory to hash the password");
}
