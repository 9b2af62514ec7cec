/* What the commands on grants and on tokens share. */
#pragma once

#include "app/cli/command.h"
#include "store/oauth/grant_admin.h"

extern const struct flag grant_list_flags[];

struct grant_filter grant_filter_of(const struct invocation *invocation);

/* The operand as a number. Anything but EXIT_DONE has been explained on stderr. */
enum exit_status grant_read_id(const struct invocation *invocation, int64_t *id);
