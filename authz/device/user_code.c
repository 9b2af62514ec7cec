#include "authz/device/user_code.h"

#include "core/base/text.h"
#include "core/crypto/random.h"

#include <string.h>

/* With no vowels a code spells no word. Eight of these have 34 bits. */
#define ALPHABET "BCDFGHJKLMNPQRSTVWXZ"
#define ALPHABET_SIZE (sizeof ALPHABET - 1)
#define LETTERS 8

static const char *spell(struct arena *arena, const char letters[LETTERS])
{
    return arena_format(arena, "%.4s-%.4s", letters, letters + 4);
}

const char *user_code_new(struct arena *arena)
{
    uint64_t number;
    char letters[LETTERS];
    random_fill(&number, sizeof number);
    for (size_t i = 0; i < LETTERS; i++, number /= ALPHABET_SIZE)
        letters[i] = ALPHABET[number % ALPHABET_SIZE];
    return spell(arena, letters);
}

/* The capital or digit that a key press stands for; 0 for a space, a dash or any other mark. */
static char meant_by(uint32_t character)
{
    static const char digits[] = "01Z34SG7B9";      /* four of them look like letters of ours */
    if (character >= 0xFF01 && character <= 0xFF5E) /* full width, from an East Asian keyboard */
        character -= 0xFF01 - '!';
    if (character >= 'a' && character <= 'z')
        character -= 'a' - 'A';
    if (character >= '0' && character <= '9')
        return digits[character - '0'];
    return (char)(character >= 'A' && character <= 'Z' ? character : 0);
}

const char *user_code_read(struct arena *arena, const char *typed)
{
    struct slice rest = slice_of(typed);
    char letters[LETTERS];
    size_t count = 0;
    for (uint32_t character = 0; utf8_next(&rest, &character);) {
        char letter = meant_by(character);
        if (!letter)
            continue;
        if (count == LETTERS || !strchr(ALPHABET, letter))
            return NULL;
        letters[count++] = letter;
    }
    return count == LETTERS ? spell(arena, letters) : NULL;
}

struct digest user_code_mac(const struct sealer *sealer, const char *code)
{
    return sealer_mac(sealer, "user code", slice_of(code));
}
