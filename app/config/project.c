#include "app/config/project.h"

#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

static const char project_files[] = ".mcp.json opencode.json opencode.jsonc";
static const char client_folders[] = ".vscode .cursor .roo .zed .gemini .opencode";

static char *real_path(struct arena *arena, const char *path)
{
    char *real = realpath(path, NULL);
    char *copy = arena_string(arena, real ? real : path);
    free(real);
    return copy;
}

static bool is_named_among(struct arena *arena, const char *path, const char *names)
{
    return strings_contain(strings_split(arena, names), basename(arena_string(arena, path)));
}

/* A client's folder in the home directory holds the settings for all projects. */
static struct project project_at(struct arena *arena, const char *file)
{
    char *folder = real_path(arena, dirname(arena_string(arena, file)));
    if (!is_named_among(arena, folder, client_folders))
        return (struct project){folder, is_named_among(arena, file, project_files)};
    const char *home = getenv("HOME");
    folder = dirname(folder);
    return (struct project){folder, !home || !text_equal(folder, real_path(arena, home))};
}

/* A project's file may be a link to a shared one, and another file may be a link to a project's. */
struct project project_of(struct reader *reader)
{
    struct project as_given = project_at(reader->arena, reader->path);
    return as_given.owns_file ? as_given
                              : project_at(reader->arena, real_path(reader->arena, reader->path));
}

/* What exists beside the file comes first, as for any other file. "." is the project, though. */
const char *project_resolve_path(struct reader *reader, const struct project *project,
                                 const char *path)
{
    struct arena *arena = reader->arena;
    const char *beside = reader_resolve_path(reader, path);
    if (!project->owns_file || path[0] == '/' || path[0] == '~' ||
        (access(beside, F_OK) == 0 &&
         !is_named_among(arena, real_path(arena, beside), client_folders)))
        return beside;
    return arena_format(arena, "%s/%s", project->folder, path);
}
