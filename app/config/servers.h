/* Finds the servers in a file, wherever its client keeps them. Private to this folder. */
#pragma once

#include "app/config/file.h"

/* Sets the file's `servers`, `entries` and `overlooked`. `top_level` has postern's own keys. */
bool servers_find(struct reader *reader, const struct item *root, const struct setting *top_level,
                  struct config_file *file);

/* reader_fill() for the members of `object` that are not servers. */
bool servers_fill_rest(struct reader *reader, const struct item *object,
                       const struct setting *table, struct config_file *file);

/* For the top level's "mcp", which VS Code, Gemini CLI and OpenCode each use in their own way. */
bool read_mcp_section(struct reader *reader, const struct item *item, void *file);
