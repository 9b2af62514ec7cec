/* The project that a client's file belongs to. Private to this folder. */
#pragma once

#include "app/config/reader.h"

struct project {
    const char *folder; /* ${workspaceFolder}. For a file of no project, the file's own folder */
    bool owns_file;     /* a client would run the file's servers in `folder` */
};

struct project project_of(struct reader *reader);

/* reader_resolve_path() for "cwd" and "envFile", which clients take from the project's folder. */
const char *project_resolve_path(struct reader *reader, const struct project *project,
                                 const char *path);
