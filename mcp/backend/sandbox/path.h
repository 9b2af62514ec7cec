/* Comparing, resolving and opening paths where a hostile child may have left links. */
#pragma once

#include "core/base/text.h"

#include <limits.h>

/* Whether `path` is `folder` or lies below it. Both are resolved, and may hold SANDBOX_ANY_USER. */
bool path_holds(const char *folder, const char *path);

/* The first of `folders` that holds `path`, and the first of `paths` that `folder` holds; or NULL.
 */
const char *path_holder(struct strings folders, const char *path);
const char *path_held(const char *folder, struct strings paths);

/*
 * The absolute path with no link, "." or "..", whether or not it exists. A relative one starts from
 * `base`, or if that is NULL from our own directory. NULL if it leads through a link in one of the
 * folders `writable`, or through too many.
 */
const char *path_resolve(struct arena *arena, const char *base, const char *path,
                         struct strings writable);

/* Where each link on the way to `path` lies, and then where the path leads. */
struct strings path_links_and_target(struct arena *arena, const char *path);

char *path_parent(struct arena *arena, const char *path);

/* Where the kernel says that an open file is. */
bool path_of_descriptor(int descriptor, char path[PATH_MAX]);

/* Opens a resolved path with O_PATH. Fails with ELOOP if a link has since come to be in it. */
int path_open_resolved(const char *path);

/* With ${user} for SANDBOX_ANY_USER. */
const char *path_shown(struct arena *arena, const char *path);
