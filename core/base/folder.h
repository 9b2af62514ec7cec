/* Directories in which work is prepared before it takes effect. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

/* A new directory with mode 0700, named `prefix` and six more characters. NULL on failure. */
const char *folder_create(struct arena *arena, const char *prefix, struct error *error);

/* The same, in TMPDIR. */
const char *folder_create_temporary(struct arena *arena, const char *prefix, struct error *error);

/* Deletes it with all that it holds, following no link. */
void folder_remove(const char *path);

/* Makes the names in it durable. */
bool folder_sync(const char *path, struct error *error);

/*
 * Gives the file `draft` the name `path`, durably. If `path` exists, it is left alone and the call
 * fails.
 */
bool folder_publish(const char *draft, const char *path, struct error *error);
