/* The pages on which whoever holds a link chooses a password: an invitation, or a reset. */
#pragma once

#include "core/base/arena.h"

const char *invitation_link(struct arena *arena, const char *issuer, const char *token);
const char *reset_link(struct arena *arena, const char *issuer, const char *token);
