/* A new key is always dated after every other, so the dates alone say which key signs. */
#include "core/crypto/keyring.h"

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/crypto/jwk.h"
#include "core/crypto/private_key.h"
#include "core/crypto/signature.h"
#include "core/json/write.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct signing_key {
    struct public_key public;
    EVP_PKEY_CTX *signer;
    struct signing_key *older;
};

/*
 * Immutable once read. A signing thread holds a reference, since a rotation may replace it
 * meanwhile.
 */
struct key_set {
    atomic_size_t references;
    struct arena arena;
    struct signing_key *newest;
    size_t count;
    int64_t stamp; /* of the source, before they were read */
};

struct keyring {
    struct key_storage *source;
    const struct clock *clock;
    const struct log *log;
    atomic_bool failing;    /* the last read failed, and that was logged */
    pthread_mutex_t reload; /* held while the keys are read again */
    pthread_mutex_t lock;   /* guards `set`, and is never held during a read */
    struct key_set *set;
};

static void release_signer(void *signer)
{
    EVP_PKEY_CTX_free(signer);
}

static void release_set(struct key_set *set)
{
    if (!set || atomic_fetch_sub(&set->references, 1) > 1)
        return;
    arena_free(&set->arena);
    free(set);
}

static bool parse_key(struct key_set *set, const struct stored_key *stored, struct error *error)
{
    struct signing_key *key = arena_new(&set->arena, sizeof *key);
    EVP_PKEY *private = private_key_parse(&set->arena, stored->pem);
    json_t *jwk = private ? jwk_export(&set->arena, private) : NULL;
    key->signer = jwk ? signature_prepare(private) : NULL;
    arena_defer(&set->arena, release_signer, key->signer);
    if (!jwk)
        return error_set(error, "%s is not a P-256 private key; restore it or remove it",
                         stored->name);
    if (!key->signer)
        return error_set(error, "OpenSSL cannot sign with %s; check its configuration",
                         stored->name);
    key->public = (struct public_key){json_member_text(jwk, "kid"), stored->created_at, jwk};

    struct signing_key **place = &set->newest;
    while (*place && (*place)->public.created_at > stored->created_at)
        place = &(*place)->older;
    key->older = *place;
    *place = key;
    set->count++;
    return true;
}

/* NULL on failure. The caller holds the result, which may have no key. */
static struct key_set *read_keys(struct key_storage *source, struct error *error)
{
    struct key_set *set = memory_new(sizeof *set);
    atomic_init(&set->references, 1);
    struct arena scratch = {0};
    struct stored_key *stored = NULL;
    bool done =
        source->stamp(source, &set->stamp, error) && source->list(source, &scratch, &stored, error);
    for (; done && stored; stored = stored->next)
        done = parse_key(set, stored, error);
    arena_free(&scratch);
    if (done)
        return set;
    release_set(set);
    return NULL;
}

static struct key_set *retain_known(struct keyring *keyring)
{
    pthread_mutex_lock(&keyring->lock);
    struct key_set *set = keyring->set;
    atomic_fetch_add(&set->references, 1);
    pthread_mutex_unlock(&keyring->lock);
    return set;
}

/* With `reload` held. On failure the keys stay as they were, so the ring is never empty. */
static bool reload(struct keyring *keyring, struct error *error)
{
    struct key_set *set = read_keys(keyring->source, error);
    bool is_usable = set && (set->newest || error_set(error, "there is no key left"));
    if (is_usable) {
        pthread_mutex_lock(&keyring->lock);
        struct key_set *former = keyring->set;
        keyring->set = set;
        pthread_mutex_unlock(&keyring->lock);
        set = former;
    }
    release_set(set);
    return is_usable;
}

static bool is_current(struct keyring *keyring, int64_t stamp)
{
    pthread_mutex_lock(&keyring->lock);
    bool matches = stamp && stamp == keyring->set->stamp;
    pthread_mutex_unlock(&keyring->lock);
    return matches;
}

static bool refresh(struct keyring *keyring, struct error *error)
{
    int64_t stamp = 0;
    if (!keyring->source->stamp(keyring->source, &stamp, error))
        return false;
    if (is_current(keyring, stamp))
        return true;
    pthread_mutex_lock(&keyring->reload);
    bool done = is_current(keyring, stamp) || reload(keyring, error);
    pthread_mutex_unlock(&keyring->reload);
    return done;
}

void keyring_refresh(struct keyring *keyring)
{
    struct error error;
    bool failing = !refresh(keyring, &error);
    if (!atomic_exchange(&keyring->failing, failing) && failing)
        log_warning(keyring->log, "still signing with the keys read earlier: %s", error.message);
}

static bool create_key(const struct keyring *keyring, int64_t newest, struct error *error)
{
    int64_t now = clock_seconds(keyring->clock);
    struct arena arena = {0};
    struct slice pem = private_key_generate(&arena, error);
    bool created = pem.data && keyring->source->add(keyring->source,
                                                    now > newest ? now : newest + 1, pem, error);
    arena_free(&arena);
    return created;
}

struct keyring *keyring_from(struct key_storage *source, const struct clock *clock,
                             const struct log *log, struct error *error)
{
    struct keyring *keyring = memory_new(sizeof *keyring);
    keyring->source = source;
    keyring->clock = clock;
    keyring->log = log;
    pthread_mutex_init(&keyring->reload, NULL);
    pthread_mutex_init(&keyring->lock, NULL);
    if ((keyring->set = read_keys(source, error)) &&
        (keyring->set->newest || (create_key(keyring, 0, error) && refresh(keyring, error))))
        return keyring;
    keyring_close(keyring);
    return NULL;
}

struct keyring *keyring_open(const char *directory, const struct clock *clock,
                             const struct log *log, struct error *error)
{
    struct key_storage *source = key_folder_open(directory, error);
    return source ? keyring_from(source, clock, log, error) : NULL;
}

void keyring_close(struct keyring *keyring)
{
    if (!keyring)
        return;
    release_set(keyring->set);
    pthread_mutex_destroy(&keyring->reload);
    pthread_mutex_destroy(&keyring->lock);
    keyring->source->close(keyring->source);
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
static struct signed_token sign(struct keyring *keyring, struct arena *arena, const char *type,
                                struct slice claims)
{
    struct key_set *set = retain_known(keyring);
    struct signed_token token = {.key_id = arena_string(arena, set->newest->public.id)};
    struct buffer text = {0};
    append_header(&text, type, token.key_id);
    buffer_append_byte(&text, '.');
    base64url_encode(&text, claims);
    if (signature_append(set->newest->signer, &text))
        token.text = arena_text(arena, buffer_slice(&text));
    buffer_wipe(&text);
    release_set(set);
    return token;
}

struct signed_token keyring_sign(struct keyring *keyring, struct arena *arena, const char *type,
                                 struct slice claims)
{
    keyring_refresh(keyring);
    return sign(keyring, arena, type, claims);
}

struct signed_token keyring_sign_at_once(struct keyring *keyring, struct arena *arena,
                                         const char *type, struct slice claims)
{
    if (!keyring->source->is_remote)
        keyring_refresh(keyring);
    return sign(keyring, arena, type, claims);
}

bool keyring_signs_with(struct keyring *keyring, const char *key_id)
{
    if (!keyring->source->is_remote)
        keyring_refresh(keyring);
    struct key_set *set = retain_known(keyring);
    bool signs = text_equal(set->newest->public.id, key_id);
    release_set(set);
    return signs;
}

struct public_keys keyring_public_keys(struct keyring *keyring, struct arena *arena)
{
    keyring_refresh(keyring);
    struct key_set *set = retain_known(keyring);
    struct public_key *items = arena_array(arena, set->count, sizeof *items);
    size_t count = 0;
    for (const struct signing_key *key = set->newest; key; key = key->older) {
        items[count++] =
            (struct public_key){arena_string(arena, key->public.id), key->public.created_at,
                                arena_json(arena, json_deep_copy(key->public.jwk))};
    }
    release_set(set);
    return (struct public_keys){items, count};
}

bool keyring_rotate(struct keyring *keyring, struct error *error)
{
    if (!refresh(keyring, error))
        return false;
    struct key_set *set = retain_known(keyring);
    bool rotated = create_key(keyring, set->newest->public.created_at, error);
    release_set(set);
    return rotated;
}

bool keyring_remove(struct keyring *keyring, const struct public_key *key, struct error *error)
{
    return keyring->source->remove(keyring->source, key->created_at, error);
}
