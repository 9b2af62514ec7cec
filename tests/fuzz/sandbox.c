/*
 * Inputs name URLs, commands and paths, and none of them may be reached. The linker sends postern's
 * calls of these functions here (--wrap), so no setting that an input finds can undo it.
 */
#include "core/base/file.h"
#include "tests/fuzz/fuzz.h"
#include "web/fetch.h"

#include <curl/curl.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#define WRAPPED(name) __typeof__(name) __wrap_##name, __real_##name

WRAPPED(access);
WRAPPED(curl_easy_init);
WRAPPED(fetch_json);
WRAPPED(file_read);
WRAPPED(fopen);
WRAPPED(getenv);
WRAPPED(getpwnam);
WRAPPED(readlink);
WRAPPED(realpath);
WRAPPED(stat);
WRAPPED(uv_spawn);

static _Thread_local struct slice *responses;

void sandbox_script_fetches(struct slice *rest)
{
    responses = rest;
}

struct fetched __wrap_fetch_json(struct arena *arena, const struct fetch_request *request)
{
    struct slice rest = responses ? fuzz_part(arena, responses) : SLICE_ABSENT;
    struct slice line;
    int64_t status = 0;
    if (!slice_next(&rest, '\n', &line) || !slice_to_integer(line, &status) || status < 100 ||
        status > 999)
        return (struct fetched){.problem = "there is no network"};
    const char **headers = arena_array(arena, request->wanted_headers.count, sizeof *headers);
    for (size_t i = 0; i < request->wanted_headers.count && slice_next(&rest, '\n', &line); i++)
        headers[i] = line.length ? arena_text(arena, line) : NULL;
    return (struct fetched){
        .status = status, .headers = headers, .body = rest.data ? rest : SLICE("")};
}

CURL *__wrap_curl_easy_init(void)
{
    fuzz_fail(__FILE__, __LINE__, "no transfer is started");
}

int __wrap_uv_spawn(uv_loop_t *loop, uv_process_t *handle, const uv_process_options_t *options)
{
    (void)loop;
    (void)handle;
    (void)options;
    fuzz_fail(__FILE__, __LINE__, "no child is started");
}

static _Thread_local struct {
    const char *name; /* NULL while files are real */
    struct slice contents;
    struct slice other;
} files;

void sandbox_replace_files(const char *name, struct slice contents, struct slice other)
{
    files.name = name;
    files.contents = contents;
    files.other = other;
}

static bool is_hidden(void)
{
    if (files.name)
        errno = ENOENT;
    return files.name != NULL;
}

bool __wrap_file_read(const char *path, struct buffer *contents, struct error *error)
{
    if (!is_hidden())
        return __real_file_read(path, contents, error);
    struct slice bytes = text_equal(path, files.name) ? files.contents : files.other;
    buffer_append(contents, bytes);
    return bytes.length > 0 || error_set(error, "there is no file %s", path);
}

/* Whatever is named "server" is a program. */
static int pretend_to_find(const char *path)
{
    return slice_ends_with(slice_of(path), "/server") ? 0 : -1;
}

int __wrap_access(const char *path, int mode)
{
    return is_hidden() ? pretend_to_find(path) : __real_access(path, mode);
}

int __wrap_stat(const char *path, struct stat *status)
{
    if (!is_hidden())
        return __real_stat(path, status);
    *status = (struct stat){.st_mode = S_IFREG};
    return pretend_to_find(path);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
    return is_hidden() ? NULL : __real_fopen(path, mode);
}

ssize_t __wrap_readlink(const char *path, char *target, size_t size)
{
    return is_hidden() ? -1 : __real_readlink(path, target, size);
}

char *__wrap_realpath(const char *path, char *resolved)
{
    return is_hidden() ? NULL : __real_realpath(path, resolved);
}

struct passwd *__wrap_getpwnam(const char *name)
{
    return is_hidden() ? NULL : __real_getpwnam(name);
}

char *__wrap_getenv(const char *name)
{
    static char home[] = "/home/alice";
    if (!is_hidden())
        return __real_getenv(name);
    return text_equal(name, "HOME") || text_equal(name, "PATH") ? home : NULL;
}
