/* Whole small files. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

/* Appends the file to `contents`, whose limit bounds it. On failure errno is the cause. */
bool file_read(const char *path, struct buffer *contents, struct error *error);

/*
 * Creates `path` with mode 0600. It appears whole and durable, or not at all. An existing file
 * is left alone, and is a failure with errno EEXIST.
 */
bool file_create_private(const char *path, struct slice contents, struct error *error);

/* The same, but it takes the place of an existing file. */
bool file_replace_private(const char *path, struct slice contents, struct error *error);

/* Creates the directory and any missing parents, with mode 0700. */
bool file_make_private_directory(const char *path, struct error *error);

/* Waits as long as it takes, even if a parent left the descriptor non-blocking. */
bool file_write_all(int descriptor, struct slice bytes);
