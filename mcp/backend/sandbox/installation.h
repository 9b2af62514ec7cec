/* What a program needs beside its own file. The results are candidates, which need not exist. */
#pragma once

#include "mcp/backend/sandbox/request.h"

/* The package that holds the script at this resolved path, and the packages that it can load. */
struct strings installation_of_file(struct arena *arena, const char *path);

/* The command, its interpreter, and their installations. `base` is as for path_resolve(). */
struct strings installation_of_command(struct arena *arena, const struct sandbox_request *request,
                                       const char *base);
