#include "core/crypto/password.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/crypto/random.h"

#include <argon2.h>
#include <string.h>
#include <uninorm.h>

/* 19 MiB, two passes and one lane: the Argon2id setting that OWASP recommends. */
#define MEMORY_KIB (19 * 1024)
#define PASSES 2
#define LANES 1
#define SALT_BYTES 16
#define HASH_BYTES 32
#define ENCODED_BYTES 128

#define SHORTEST 8
#define LONGEST_BYTES 1024

/* Unicode promises that neither form makes UTF-8 more than three times as long. */
static const char *normalized(struct arena *arena, uninorm_t form, const char *password)
{
    size_t size = strlen(password) + 1;
    size_t room = 3 * size;
    uint8_t *text = arena_new(arena, room);
    return memory_check(u8_normalize(form, (const uint8_t *)password, size, text, &room));
}

bool password_is_same(const char *first, const char *second)
{
    struct arena arena = {0};
    bool same =
        text_equal(normalized(&arena, UNINORM_NFC, first), normalized(&arena, UNINORM_NFC, second));
    arena_free(&arena);
    return same;
}

static const char *composed_problem(struct slice rest)
{
    if (rest.length > LONGEST_BYTES)
        return "the password is longer than 1024 bytes";
    size_t count = 0;
    for (uint32_t character = 0; utf8_next(&rest, &character); count++)
        if (character < ' ')
            return "the password has a control character, which a browser cannot send";
    return count < SHORTEST ? "the password needs at least 8 characters" : NULL;
}

const char *password_problem(const char *password)
{
    if (!text_is_valid(slice_of(password)))
        return "the password is not valid UTF-8";
    struct arena arena = {0};
    const char *problem = composed_problem(slice_of(normalized(&arena, UNINORM_NFC, password)));
    arena_free(&arena);
    return problem;
}

static bool hash_into(char encoded[ENCODED_BYTES], const char *password)
{
    unsigned char salt[SALT_BYTES];
    random_fill(salt, sizeof salt);
    return argon2id_hash_encoded(PASSES, MEMORY_KIB, LANES, password, strlen(password), salt,
                                 sizeof salt, HASH_BYTES, encoded, ENCODED_BYTES) == ARGON2_OK;
}

char *password_hash(struct arena *arena, const char *password)
{
    char *encoded = arena_new(arena, ENCODED_BYTES);
    return hash_into(encoded, normalized(arena, UNINORM_NFC, password)) ? encoded : NULL;
}

static bool verify_spelling(const char *hash, const char *password)
{
    if (hash)
        return argon2id_verify(hash, password, strlen(password)) == ARGON2_OK;
    char discarded[ENCODED_BYTES];
    hash_into(discarded, password);
    explicit_bzero(discarded, sizeof discarded);
    return false;
}

/*
 * A hash from release 0.2 or earlier is of the password as it was typed. How many spellings are
 * tried for a wrong password depends on that password alone, and for ASCII it is one.
 */
bool password_verify(const char *hash, const char *password)
{
    struct arena arena = {0};
    const char *spellings[] = {normalized(&arena, UNINORM_NFC, password), password,
                               normalized(&arena, UNINORM_NFD, password)};
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(spellings) && !matches; i++)
        matches = !strings_contain((struct strings){spellings, i}, spellings[i]) &&
                  verify_spelling(hash, spellings[i]);
    arena_free(&arena);
    return matches;
}
