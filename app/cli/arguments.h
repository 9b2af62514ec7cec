/* Parses a command's arguments and prints its help, both from the command's table of flags. */
#pragma once

#include "app/cli/command.h"

/* Moves --data, --database and --config from before the command's name to just after it. */
struct strings arguments_after_command(struct arena *arena, struct strings words);

bool arguments_parse(struct invocation *invocation, struct strings words, struct error *error);
void arguments_print_help(struct arena *arena, const struct command *command);
