/*
 * The folders named ${user} in a command's settings. The keeper makes those that are missing and
 * whose parent exists, with mode 0700. Whatever has the name already, a link included, is left as
 * it is.
 */
#pragma once

#include "core/policy/service.h"

#include <sys/types.h>

/* In the keeper's environment, once for each folder. */
#define USER_FOLDER_VARIABLE "POSTERN_USER_FOLDER="

/* The most that user_folders_list() can give. */
size_t user_folders_count(const struct backend_settings *settings);

/* Writes a USER_FOLDER_VARIABLE for each folder at `next`, and returns the place after them. */
char **user_folders_list(struct arena *arena, const struct backend_settings *settings,
                         const char *user, char **next);

/* For root, before it becomes another account: makes the folders whose parent is root's alone. */
void user_folders_make_for(char *const *environment, uid_t owner, gid_t group);

/* Makes the folders with the rights that the server will have. */
void user_folders_make(char *const *environment);
