/*
 * A key is the PKCS #8 file SECONDS.pem, named for when it was made. A new name is always greater
 * than every other, so the names alone say which key signs. Files are never rewritten, so the
 * directory's modification time says when to read it again.
 */
#include "core/crypto/keyring.h"

#include "core/base/encoding.h"
#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/crypto/jwk.h"
#include "core/crypto/private_key.h"
#include "core/crypto/signature.h"
#include "core/json/write.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define KEY_FILE_BYTES_MAX 4096

struct signing_key {
    struct public_key public;
    EVP_PKEY_CTX *signer;
    struct signing_key *older;
};

/*
 * Immutable once read. A signing thread holds a reference, since a rotation may replace it
 * meanwhile.
 */
struct key_files {
    atomic_size_t references;
    struct arena arena;
    struct signing_key *newest;
    size_t count;
};

struct keyring {
    char *directory;
    const struct clock *clock;
    const struct log *log;

    pthread_mutex_t lock; /* guards the rest */
    struct key_files *files;
    struct timespec modified; /* of the directory, when `files` was read */
    bool settled;             /* a later change cannot have the same `modified` */
    bool failing;             /* the last read failed, and that was logged */
};

static char *key_path(const struct keyring *keyring, struct arena *arena, int64_t created_at)
{
    return arena_format(arena, "%s/%" PRId64 ".pem", keyring->directory, created_at);
}

static void release_signer(void *signer)
{
    EVP_PKEY_CTX_free(signer);
}

static void release_files(struct key_files *files)
{
    if (!files || atomic_fetch_sub(&files->references, 1) > 1)
        return;
    arena_free(&files->arena);
    free(files);
}

static bool read_key(const struct keyring *keyring, struct key_files *files, int64_t created_at,
                     struct error *error)
{
    const char *path = key_path(keyring, &files->arena, created_at);
    struct buffer pem = {.limit = KEY_FILE_BYTES_MAX};
    if (!file_read(path, &pem, error)) {
        bool just_removed = errno == ENOENT;
        buffer_wipe(&pem);
        return just_removed;
    }
    struct signing_key *key = arena_new(&files->arena, sizeof *key);
    EVP_PKEY *private = private_key_parse(&files->arena, buffer_slice(&pem));
    buffer_wipe(&pem);
    json_t *jwk = private ? jwk_export(&files->arena, private) : NULL;
    key->signer = jwk ? signature_prepare(private) : NULL;
    arena_defer(&files->arena, release_signer, key->signer);
    if (!jwk)
        return error_set(error, "%s is not a P-256 private key; restore it or remove it", path);
    if (!key->signer)
        return error_set(error, "OpenSSL cannot sign with %s; check its configuration", path);
    key->public = (struct public_key){json_member_text(jwk, "kid"), created_at, jwk};

    struct signing_key **place = &files->newest;
    while (*place && (*place)->public.created_at > created_at)
        place = &(*place)->older;
    key->older = *place;
    *place = key;
    files->count++;
    return true;
}

static bool is_key_name(const char *name, int64_t *created_at)
{
    struct slice stem = {name, strcspn(name, ".")};
    return strcmp(name + stem.length, ".pem") == 0 && slice_to_integer(stem, created_at) &&
           *created_at < INT64_MAX;
}

/* NULL on failure. The caller holds the result, which may have no key. */
static struct key_files *read_keys(const struct keyring *keyring, struct error *error)
{
    DIR *directory = opendir(keyring->directory);
    if (!directory) {
        error_set(error, "cannot read %s: %m", keyring->directory);
        return NULL;
    }
    struct key_files *files = memory_new(sizeof *files);
    atomic_init(&files->references, 1);
    for (const struct dirent *entry; files && (entry = readdir(directory));) {
        int64_t created_at;
        if (is_key_name(entry->d_name, &created_at) &&
            !read_key(keyring, files, created_at, error)) {
            release_files(files);
            files = NULL;
        }
    }
    closedir(directory);
    return files;
}

/* With the lock held. On failure the keys stay as they were, so the ring is never empty. */
static bool refresh(struct keyring *keyring, struct error *error)
{
    struct stat status;
    if (stat(keyring->directory, &status) != 0)
        return error_set(error, "cannot read %s: %m", keyring->directory);
    if (keyring->settled && status.st_mtim.tv_sec == keyring->modified.tv_sec &&
        status.st_mtim.tv_nsec == keyring->modified.tv_nsec)
        return true;

    /* File times are coarse, so a fresh one may be shared with the next change. */
    bool settled = llabs((long long)(time(NULL) - status.st_mtim.tv_sec)) > 1;
    struct key_files *files = read_keys(keyring, error);
    if (!files)
        return false;
    if (!files->newest) {
        release_files(files);
        return error_set(error, "there is no key in %s", keyring->directory);
    }
    release_files(keyring->files);
    keyring->files = files;
    keyring->modified = status.st_mtim;
    keyring->settled = settled;
    return true;
}

static struct key_files *retain_current(struct keyring *keyring)
{
    struct error error;
    pthread_mutex_lock(&keyring->lock);
    bool failing = !refresh(keyring, &error);
    if (failing && !keyring->failing)
        log_warning(keyring->log, "still signing with the keys read earlier: %s", error.message);
    keyring->failing = failing;
    struct key_files *files = keyring->files;
    atomic_fetch_add(&files->references, 1);
    pthread_mutex_unlock(&keyring->lock);
    return files;
}

static bool create_key(const struct keyring *keyring, int64_t newest, struct error *error)
{
    int64_t now = clock_seconds(keyring->clock);
    struct arena arena = {0};
    const char *path = key_path(keyring, &arena, now > newest ? now : newest + 1);
    struct slice pem = private_key_generate(&arena, error);
    /* If another process took the name just now, its key is as new as ours. */
    bool created = pem.data && (file_create_private(path, pem, error) || errno == EEXIST);
    arena_free(&arena);
    return created;
}

struct keyring *keyring_open(const char *directory, const struct clock *clock,
                             const struct log *log, struct error *error)
{
    struct keyring *keyring = memory_new(sizeof *keyring);
    struct arena scratch = {0};
    keyring->directory = memory_string(arena_format(&scratch, "%s/keys", directory));
    arena_free(&scratch);
    keyring->clock = clock;
    keyring->log = log;
    pthread_mutex_init(&keyring->lock, NULL);
    if (file_make_private_directory(keyring->directory, error) &&
        (keyring->files = read_keys(keyring, error)) &&
        (keyring->files->newest || (create_key(keyring, 0, error) && refresh(keyring, error))))
        return keyring;
    keyring_close(keyring);
    return NULL;
}

void keyring_close(struct keyring *keyring)
{
    if (!keyring)
        return;
    release_files(keyring->files);
    pthread_mutex_destroy(&keyring->lock);
    free(keyring->directory);
    free(keyring);
}

static void append_header(struct buffer *token, const char *type, const char *key_id)
{
    struct buffer header = {0};
    write_object(&header, NULL);
    write_text(&header, "alg", "ES256");
    write_text(&header, "typ", type);
    write_text(&header, "kid", key_id);
    write_object_end(&header);
    base64url_encode(token, buffer_slice(&header));
    buffer_free(&header);
}

/* RFC 7515 §5.1. */
struct signed_token keyring_sign(struct keyring *keyring, struct arena *arena, const char *type,
                                 struct slice claims)
{
    struct key_files *files = retain_current(keyring);
    struct signed_token token = {.key_id = arena_string(arena, files->newest->public.id)};
    struct buffer text = {0};
    append_header(&text, type, token.key_id);
    buffer_append_byte(&text, '.');
    base64url_encode(&text, claims);
    if (signature_append(files->newest->signer, &text))
        token.text = arena_text(arena, buffer_slice(&text));
    buffer_wipe(&text);
    release_files(files);
    return token;
}

struct public_keys keyring_public_keys(struct keyring *keyring, struct arena *arena)
{
    struct key_files *files = retain_current(keyring);
    struct public_key *items = arena_array(arena, files->count, sizeof *items);
    size_t count = 0;
    for (const struct signing_key *key = files->newest; key; key = key->older) {
        items[count++] =
            (struct public_key){arena_string(arena, key->public.id), key->public.created_at,
                                arena_json(arena, json_deep_copy(key->public.jwk))};
    }
    release_files(files);
    return (struct public_keys){items, count};
}

bool keyring_rotate(struct keyring *keyring, struct error *error)
{
    pthread_mutex_lock(&keyring->lock);
    bool rotated = refresh(keyring, error) &&
                   create_key(keyring, keyring->files->newest->public.created_at, error);
    pthread_mutex_unlock(&keyring->lock);
    return rotated;
}

bool keyring_remove(struct keyring *keyring, const struct public_key *key, struct error *error)
{
    struct arena arena = {0};
    const char *path = key_path(keyring, &arena, key->created_at);
    bool removed =
        unlink(path) == 0 || errno == ENOENT || error_set(error, "cannot remove %s: %m", path);
    arena_free(&arena);
    return removed;
}
