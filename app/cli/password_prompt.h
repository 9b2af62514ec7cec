/* Asks for a new password. A password is never taken from a command-line argument. */
#pragma once

#include "app/cli/command.h"

/*
 * Reads the password from standard input with --password-stdin, and else twice from the terminal
 * without echo, and hashes it. Anything but EXIT_DONE has been explained on stderr.
 */
enum exit_status password_prompt(struct invocation *invocation, const char **hash);

/* One line from the terminal, without echo. NULL if it was interrupted or too long. */
const char *password_prompt_line(struct arena *arena, const char *question);
