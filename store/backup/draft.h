/*
 * The hidden file in which a backup is prepared. Private to store/backup/.
 *
 * A signal that would end the process is held back until the draft is removed. A draft that a
 * crash or SIGKILL left is removed when the next one is made in its directory.
 */
#pragma once

#include "core/base/arena.h"

#include <signal.h>

struct draft {
    const char *path;
    int descriptor;
    sigset_t held;  /* the signals that are held back */
    sigset_t usual; /* the mask to restore */
};

/* Creates an empty file with mode 0600. On failure errno is the cause. */
bool draft_create(struct draft *draft, struct arena *arena, const char *directory);

/* Whether one of the signals has come, so that the work should stop. */
bool draft_is_interrupted(const struct draft *draft);

/* Call it whether or not draft_create() succeeded. A signal that has come now takes effect. */
void draft_remove(struct draft *draft, struct arena *arena);
