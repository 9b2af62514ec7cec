/* Landlock, which keeps a process and its descendants to the paths that they were granted. */
#pragma once

#include "mcp/backend/sandbox/grants.h"

/* The versions of its ABI from which it can do each of these. */
enum {
    LANDLOCK_RENAMES = 2, /* allow a rename between folders, without which npm cannot work */
    LANDLOCK_TRUNCATION = 3,
    LANDLOCK_DEVICE_IOCTLS = 5,
    LANDLOCK_SCOPES = 6, /* signals and abstract Unix sockets */
    LANDLOCK_UNIX_PATHS = 9,
};

/* The running kernel's version. 0, with the reason and the cure, if it cannot confine a child. */
int landlock_abi(struct error *error);

/* Confines the calling thread for good. */
bool landlock_confine(int abi, const struct sandbox_grants *grants, struct error *error);
