#include "core/crypto/seal.h"

#include "core/base/encoding.h"
#include "core/base/file.h"
#include "core/base/memory.h"
#include "core/crypto/random.h"

#include <endian.h>
#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define REMEDY                                                                                     \
    "Restore it from a backup. Or write 32 bytes of /dev/urandom to it, with mode 600, which "     \
    "ends browser and MCP sessions but no token"

struct sealer {
    EVP_MAC_CTX *keyed; /* never used itself, only copied */
};

bool sealer_read_key(const char *path, bool may_create, struct buffer *key, struct error *error)
{
    if (file_read(path, key, error))
        return true;
    if (errno != ENOENT || !may_create)
        return false;
    char fresh[SEALER_KEY_BYTES];
    random_fill(fresh, sizeof fresh);
    bool exists =
        file_create_private(path, (struct slice){fresh, sizeof fresh}, error) || errno == EEXIST;
    explicit_bzero(fresh, sizeof fresh);
    return exists && file_read(path, key, error);
}

struct sealer *sealer_with_key(struct slice key)
{
    char name[] = "SHA256";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0),
        OSSL_PARAM_construct_end(),
    };
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    struct sealer *sealer = memory_new(sizeof *sealer);
    sealer->keyed = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    if (sealer->keyed &&
        EVP_MAC_init(sealer->keyed, (const unsigned char *)key.data, key.length, parameters))
        return sealer;
    sealer_close(sealer);
    return NULL;
}

static struct sealer *load_sealer(const char *directory, bool may_create, struct error *error)
{
    struct arena arena = {0};
    struct buffer key = {.limit = 4096};
    struct sealer *sealer = NULL;
    const char *path = arena_format(&arena, "%s/mac.key", directory);
    if (sealer_read_key(path, may_create, &key, error)) {
        if (key.length != SEALER_KEY_BYTES)
            error_set(error, "%s is damaged: it has %zu bytes, not %d. " REMEDY, path, key.length,
                      SEALER_KEY_BYTES);
        else if (!(sealer = sealer_with_key(buffer_slice(&key))))
            error_set(error, "OpenSSL offers no HMAC-SHA-256");
    } else if (errno == ENOENT && !may_create) {
        error_set(error, "%s is missing. " REMEDY, path);
    }
    buffer_wipe(&key);
    arena_free(&arena);
    return sealer;
}

struct sealer *sealer_open(const char *directory, struct error *error)
{
    return load_sealer(directory, true, error);
}

struct sealer *sealer_reopen(const char *directory, struct error *error)
{
    return load_sealer(directory, false, error);
}

void sealer_close(struct sealer *sealer)
{
    if (sealer)
        EVP_MAC_CTX_free(sealer->keyed);
    free(sealer);
}

/* Each part goes in behind its length, so that no two lists of parts give the same input. */
static struct digest mac_of_parts(const struct sealer *sealer, const char *purpose,
                                  struct slice binding, struct slice payload)
{
    const struct slice parts[] = {slice_of(purpose), binding, payload};
    EVP_MAC_CTX *state = memory_check(EVP_MAC_CTX_dup(sealer->keyed));
    struct digest mac;
    bool done = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t length = htobe64(parts[i].length);
        done = done && EVP_MAC_update(state, (const unsigned char *)&length, sizeof length) &&
               (!parts[i].length ||
                EVP_MAC_update(state, (const unsigned char *)parts[i].data, parts[i].length));
    }
    if (!done || !EVP_MAC_final(state, mac.bytes, NULL, sizeof mac.bytes))
        abort();
    EVP_MAC_CTX_free(state);
    return mac;
}

struct digest sealer_mac(const struct sealer *sealer, const char *purpose, struct slice bytes)
{
    return mac_of_parts(sealer, purpose, SLICE_ABSENT, bytes);
}

char *seal(const struct sealer *sealer, struct arena *arena, const char *purpose,
           struct slice binding, struct slice payload)
{
    struct digest mac = mac_of_parts(sealer, purpose, binding, payload);
    return arena_format(arena, "%s.%s", base64url_text(arena, payload),
                        base64url_text(arena, digest_slice(&mac)));
}

struct slice unseal(const struct sealer *sealer, struct arena *arena, const char *purpose,
                    struct slice binding, struct slice sealed)
{
    struct slice opened = SLICE_ABSENT;
    struct slice encoded;
    struct buffer payload = {0};
    struct buffer tag = {0};
    struct digest given;
    if (slice_next(&sealed, '.', &encoded) && base64url_decode(&payload, encoded) &&
        base64url_decode(&tag, sealed) && tag.length == sizeof given.bytes) {
        struct digest expected = mac_of_parts(sealer, purpose, binding, buffer_slice(&payload));
        memcpy(given.bytes, tag.data, sizeof given.bytes);
        if (digest_equal(&given, &expected))
            opened = arena_slice(arena, buffer_slice(&payload));
    }
    buffer_wipe(&payload);
    buffer_free(&tag);
    return opened;
}
