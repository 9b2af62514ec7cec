#include "app/acme/files.h"

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/crypto/private_key.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define FILE_BYTES_MAX 65536

static const char *path_of(struct arena *arena, const char *data_directory, const char *stem,
                           const char *suffix)
{
    return arena_format(arena, "%s/acme/%s%s", data_directory, stem, suffix);
}

/* A missing file is no failure, and leaves `contents` absent. */
static bool read_file(struct arena *arena, const char *path, struct slice *contents,
                      struct error *error)
{
    struct buffer buffer = {.limit = FILE_BYTES_MAX};
    bool found = file_read(path, &buffer, error);
    bool done = found || errno == ENOENT;
    *contents = found ? arena_slice(arena, buffer_slice(&buffer)) : SLICE_ABSENT;
    buffer_wipe(&buffer);
    return done;
}

/* Writes a line of `json`, if that is not NULL, and then `rest`. */
static bool write_file(const char *data_directory, const char *stem, const char *suffix,
                       const json_t *json, const char *rest, struct error *error)
{
    struct arena arena = {0};
    const char *contents =
        json ? arena_format(&arena, "%s\n%s", json_text(&arena, json, JSON_COMPACT), rest) : rest;
    bool done = file_make_private_directory(path_of(&arena, data_directory, "", ""), error) &&
                file_replace_private(path_of(&arena, data_directory, stem, suffix),
                                     slice_of(contents), error);
    arena_free(&arena);
    return done;
}

EVP_PKEY *acme_files_account_key(struct arena *arena, const char *data_directory,
                                 struct error *error)
{
    const char *path = path_of(arena, data_directory, "account", ".key");
    struct slice pem;
    if (!read_file(arena, path, &pem, error))
        return NULL;
    if (!pem.data) {
        pem = private_key_generate(arena, error);
        if (!pem.data || !write_file(data_directory, "account", ".key", NULL, pem.data, error))
            return NULL;
    }
    EVP_PKEY *key = private_key_parse(arena, pem);
    if (!key)
        error_set(error, "%s is damaged", path);
    return key;
}

static bool parse_certificate(struct arena *arena, struct slice contents, const char *name,
                              struct acme_certificate *certificate, struct error *error)
{
    struct slice line = SLICE("");
    slice_next(&contents, '\n', &line);
    const json_t *origin = arena_json(arena, json_loadb(line.data, line.length, 0, NULL));
    certificate->directory = json_member_text(origin, "directory");
    certificate->obtained_at = json_integer_value(json_object_get(origin, "obtainedAt"));
    const EVP_PKEY *key = private_key_parse(arena, contents);
    if (!certificate->directory || !key)
        return error_set(error, "its first line or its key is damaged");
    const char *chain = strstr(contents.data, "-----BEGIN CERTIFICATE");
    if (!x509_read_chain(arena, slice_of(chain), key, name, &certificate->chain, error))
        return false;
    certificate->pem = contents;
    return true;
}

bool acme_files_read_certificate(struct arena *arena, const char *data_directory, const char *name,
                                 struct acme_certificate *certificate, struct error *error)
{
    const char *path = path_of(arena, data_directory, name, ".pem");
    struct slice contents;
    struct error flaw;
    *certificate = (struct acme_certificate){0};
    return read_file(arena, path, &contents, error) &&
           (!contents.data || parse_certificate(arena, contents, name, certificate, &flaw) ||
            error_set(error, "cannot use %s: %s", path, flaw.message));
}

bool acme_files_write_certificate(const char *data_directory, const char *name,
                                  const struct acme_certificate *certificate, struct error *error)
{
    json_t *origin = json_pack("{ss sI}", "directory", certificate->directory, "obtainedAt",
                               (json_int_t)certificate->obtained_at);
    bool done = write_file(data_directory, name, ".pem", origin, certificate->pem.data, error);
    json_decref(origin);
    return done;
}

bool acme_files_read_state(const char *data_directory, struct acme_state *state)
{
    struct arena arena = {0};
    struct slice contents;
    struct error ignored;
    read_file(&arena, path_of(&arena, data_directory, "state", ".json"), &contents, &ignored);
    bool found = acme_state_from_json(
        arena_json(&arena, json_loadb(contents.data, contents.length, 0, NULL)), state);
    arena_free(&arena);
    return found;
}

bool acme_files_write_state(const char *data_directory, const struct acme_state *state,
                            struct error *error)
{
    struct arena arena = {0};
    bool done =
        write_file(data_directory, "state", ".json", acme_state_to_json(&arena, state), "", error);
    arena_free(&arena);
    return done;
}

void acme_files_remove_state(const char *data_directory)
{
    struct arena arena = {0};
    unlink(path_of(&arena, data_directory, "state", ".json"));
    arena_free(&arena);
}

bool acme_files_adopt(const char *stage, const char *data_directory, struct error *error)
{
    struct arena arena = {0};
    DIR *entries = opendir(path_of(&arena, stage, "", ""));
    bool done = true;
    for (const struct dirent *entry; done && entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        struct slice contents;
        if (name[0] != '.' && access(path_of(&arena, data_directory, name, ""), F_OK) != 0)
            done = read_file(&arena, path_of(&arena, stage, name, ""), &contents, error) &&
                   write_file(data_directory, name, "", NULL, contents.data, error);
    }
    if (entries)
        closedir(entries);
    arena_free(&arena);
    return done;
}
