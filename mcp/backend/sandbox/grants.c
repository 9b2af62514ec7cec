/*
 * What the configuration asks for is granted whole or refused, but for users' folders in a cwd.
 * What postern infers, such as an installation, is granted without its private parts.
 */
#include "mcp/backend/sandbox/grants.h"

#include "core/base/memory.h"
#include "mcp/backend/sandbox/installation.h"
#include "mcp/backend/sandbox/path.h"

#include <dirent.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

static const char *const system_patterns[] = {
    "{,/usr,/usr/local}/{bin,sbin,lib,lib32,lib64,libexec,share,include}",
    "/etc/{ld.so.cache,os-release,debian_version,mime.types,gitconfig,fonts,python3*,java*}",
    "/etc/{ssl/certs,ssl/cert.pem,ssl/openssl.cnf,ca-certificates,crypto-policies}",
    "/etc/pki/{ca-trust,tls/certs,tls/openssl.cnf}",
    "/etc/{resolv.conf,hosts,host.conf,gai.conf,nsswitch.conf,services,protocols}",
    "/etc/{localtime,timezone,locale.alias,passwd,group}",
    "/proc/{cpuinfo,meminfo,stat,loadavg,uptime,version}",
    "/sys/devices/system/cpu",
};

static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random",
                                      "/dev/urandom"};

struct decision {
    struct arena *arena;
    const struct strings *fields;
    const char *base;            /* of relative paths; NULL for our own directory */
    struct strings user_folders; /* the writable paths that hold ${user} */
    struct sandbox_grants *grants;
    enum grants_result result;
    struct error *error;
};

static mode_t type_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static void grant(struct decision *decision, enum grant_kind kind, const char *path)
{
    struct strings *paths = &decision->grants->paths[kind];
    bool is_systems =
        kind == GRANT_READ && path_holder(decision->grants->paths[GRANT_SYSTEM], path);
    if (!is_systems && !path_holder(*paths, path))
        sandbox_list_add(decision->arena, paths, path);
}

/* The right to list a folder reaches all below it, so only private files may lie there. */
static void infer_resolved(struct decision *decision, enum grant_kind kind, const char *path)
{
    struct strings folders = decision->fields[SANDBOX_PRIVATE_FOLDERS];
    bool holds_folder = path_held(path, folders) || path_held(path, decision->user_folders);
    if (path_holder(folders, path) || !type_of(path))
        return;
    if (!holds_folder && !path_held(path, decision->fields[SANDBOX_PRIVATE_FILES])) {
        grant(decision, kind, path);
        return;
    }
    bool is_closed = type_of(path) != S_IFDIR || path_holder(decision->user_folders, path);
    DIR *entries = is_closed ? NULL : opendir(path);
    if (!entries)
        return;
    if (!holds_folder)
        grant(decision, GRANT_LIST, path);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *inner = arena_format(decision->arena, "%s/%s", path, entry->d_name);
        if (text_equal(inner, path_resolve(decision->arena, NULL, inner, (struct strings){0})))
            infer_resolved(decision, kind, inner);
    }
    closedir(entries);
}

static void infer(struct decision *decision, enum grant_kind kind, struct strings paths)
{
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = path_resolve(decision->arena, decision->base, paths.items[i],
                                        decision->fields[SANDBOX_WRITABLE]);
        if (path)
            infer_resolved(decision, kind, path);
    }
}

static void infer_system(struct decision *decision)
{
    for (size_t i = 0; i < COUNT_OF(system_patterns); i++) {
        glob_t found = {0};
        if (glob(system_patterns[i], GLOB_BRACE, NULL, &found) == 0)
            infer(decision, GRANT_SYSTEM,
                  (struct strings){(const char *const *)found.gl_pathv, found.gl_pathc});
        globfree(&found);
    }
    decision->grants->paths[GRANT_DEVICE] = (struct strings){devices, COUNT_OF(devices)};
}

/* The resolved path, or NULL once the decision has failed. */
static const char *admit(struct decision *decision, const char *key, const char *given)
{
    const struct strings *fields = decision->fields;
    const char *path =
        path_resolve(decision->arena, decision->base, given, fields[SANDBOX_WRITABLE]);
    if (decision->result != GRANTS_OK)
        return NULL;
    if (!path) {
        decision->result = GRANTS_LINKED;
        error_set(decision->error,
                  "%s in \"%s\" leads through a link that a sandboxed server could have made. "
                  "Remove the link, or name its target",
                  path_shown(decision->arena, given), key);
        return NULL;
    }
    const char *folder = path_held(path, fields[SANDBOX_PRIVATE_FOLDERS]);
    folder = folder ? folder : path_holder(fields[SANDBOX_PRIVATE_FOLDERS], path);
    const char *file = path_held(path, fields[SANDBOX_PRIVATE_FILES]);
    if (!folder && !file)
        return path;
    decision->result = GRANTS_EXPOSE;
    error_set(decision->error,
              "%s in \"%s\" would expose %s %s, which no sandbox may reach. Name a narrower "
              "folder, or move that elsewhere",
              path_shown(decision->arena, given), key,
              folder ? "the data directory" : "the configuration file", folder ? folder : file);
    return NULL;
}

static void admit_all(struct decision *decision, const char *key, enum sandbox_field field,
                      enum grant_kind kind)
{
    for (size_t i = 0; i < decision->fields[field].count; i++) {
        const char *path = admit(decision, key, decision->fields[field].items[i]);
        if (path)
            grant(decision, kind, path);
    }
}

/* The folders of a resolved path that come before its ${user}. */
static const char *common_part(struct arena *arena, const char *path)
{
    while (strstr(path, SANDBOX_ANY_USER))
        path = path_parent(arena, path);
    return path;
}

/* A cwd above the users' folders is granted without them. Python must list it to import from it. */
static void admit_directory(struct decision *decision, const char *given)
{
    const char *path = given ? admit(decision, "cwd", given) : NULL;
    if (!path)
        return;
    for (size_t i = 0; i < decision->user_folders.count; i++) {
        if (path_holds(path, common_part(decision->arena, decision->user_folders.items[i]))) {
            grant(decision, GRANT_LIST, path);
            infer_resolved(decision, GRANT_READ, path);
            return;
        }
    }
    grant(decision, GRANT_READ, path);
}

static const char *follow_links(const struct decision *decision, const char *given)
{
    return path_resolve(decision->arena, decision->base, given, (struct strings){0});
}

/* Not by a link in the folder itself, with which a child would have its other links trusted. */
static bool is_listed_in_read(const struct decision *decision, const char *path)
{
    struct strings read = decision->fields[SANDBOX_READ];
    for (size_t i = 0; i < read.count; i++)
        if (text_equal(path, path_resolve(decision->arena, NULL, read.items[i],
                                          (struct strings){&path, 1})))
            return true;
    return false;
}

/*
 * Most arguments are no paths. A relative one counts only if it names something. A bare word never
 * names a folder of the root, where a daemon often starts: "uv run" does not mean /run.
 */
static bool is_path(const struct decision *decision, const char *word, const char *resolved)
{
    bool is_bare = !strchr(word, '/') && word[0] != '.';
    if (is_bare && text_equal(follow_links(decision, "."), "/"))
        return false;
    return resolved && (word[0] == '/' || type_of(common_part(decision->arena, resolved)));
}

static void admit_named(struct decision *decision, const char *word)
{
    const char *path = is_path(decision, word, follow_links(decision, word))
                           ? admit(decision, "args", word)
                           : NULL;
    if (!path)
        return;
    if (word[0] != '/' && !decision->base)
        decision->grants->directory = ".";
    mode_t type = type_of(path);
    if (type == S_IFREG) {
        grant(decision, GRANT_READ, path);
        infer(decision, GRANT_READ, installation_of_file(decision->arena, path));
    } else if ((type == S_IFDIR || strstr(path, SANDBOX_ANY_USER)) &&
               !is_listed_in_read(decision, path)) {
        grant(decision, GRANT_WRITE, path);
    }
}

static struct decision decision_for(struct arena *arena, const struct sandbox_request *request)
{
    struct decision decision = {.arena = arena, .fields = request->fields};
    const char *directory = sandbox_request_get(request, SANDBOX_DIRECTORY);
    directory = directory ? directory : sandbox_request_get(request, SANDBOX_IMPLIED_DIRECTORY);
    decision.base = directory ? follow_links(&decision, directory) : NULL;
    struct strings writable = request->fields[SANDBOX_WRITABLE];
    for (size_t i = 0; i < writable.count; i++)
        if (strstr(writable.items[i], SANDBOX_ANY_USER))
            sandbox_list_add(arena, &decision.user_folders, writable.items[i]);
    return decision;
}

enum grants_result grants_decide(struct arena *arena, const struct sandbox_request *request,
                                 struct sandbox_grants *grants, struct error *error)
{
    struct decision decision = decision_for(arena, request);
    const char *base = decision.base;
    const char *command = sandbox_request_get(request, SANDBOX_COMMAND);
    bool is_relative = command[0] != '/' && strchr(command, '/');
    *grants = (struct sandbox_grants){.directory = !base && is_relative ? "." : base};
    decision.grants = grants;
    decision.error = error;

    decision.base = NULL; /* which these do not start from */
    infer_system(&decision);
    admit_directory(&decision, sandbox_request_get(request, SANDBOX_DIRECTORY));
    admit_all(&decision, "read", SANDBOX_READ, GRANT_READ);
    admit_all(&decision, "write", SANDBOX_WRITE, GRANT_WRITE);
    infer(&decision, GRANT_READ, request->fields[SANDBOX_IMPLIED_DIRECTORY]);
    decision.base = base;
    for (size_t i = 0; i < request->fields[SANDBOX_NAMED].count; i++)
        admit_named(&decision, request->fields[SANDBOX_NAMED].items[i]);
    infer(&decision, GRANT_READ, installation_of_command(arena, request, base));
    return decision.result;
}

void grants_add_writable(struct arena *arena, const struct sandbox_request *request,
                         struct strings *writable)
{
    const struct decision decision = decision_for(arena, request);
    const struct strings distrusted = request->fields[SANDBOX_WRITABLE];
    for (size_t i = 0; i < request->fields[SANDBOX_NAMED].count; i++) {
        const char *word = request->fields[SANDBOX_NAMED].items[i];
        const char *path = path_resolve(arena, decision.base, word, distrusted);
        if (is_path(&decision, word, path) && type_of(path) != S_IFREG &&
            !is_listed_in_read(&decision, path))
            sandbox_list_add(arena, writable, path);
    }
    for (size_t i = 0; i < request->fields[SANDBOX_WRITE].count; i++) {
        const char *path =
            path_resolve(arena, NULL, request->fields[SANDBOX_WRITE].items[i], distrusted);
        if (path)
            sandbox_list_add(arena, writable, path);
    }
}
