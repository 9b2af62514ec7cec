#include "authz/sso/names.h"

#include "core/crypto/random.h"

#include <ctype.h>
#include <string.h>

#define STEM_BYTES_MAX 32
#define NAMES_OFFERED 10

bool sso_names_can_spell(const char *hint)
{
    bool has_letter_or_digit = false;
    for (const char *at = hint; at && *at && *at != '@'; at++) {
        if (!isascii((unsigned char)*at))
            return false;
        has_letter_or_digit |= isalnum((unsigned char)*at) != 0;
    }
    return has_letter_or_digit;
}

/* What comes before "@", in lower case, with one separator between runs of letters and digits. */
static const char *stem_of(struct arena *arena, const char *hint)
{
    char *stem = arena_new(arena, STEM_BYTES_MAX + 1);
    size_t length = 0;
    for (const char *at = hint; at && *at && *at != '@' && length < STEM_BYTES_MAX; at++) {
        unsigned char byte = (unsigned char)*at;
        if (isascii(byte) && isalnum(byte))
            stem[length++] = (char)tolower(byte);
        else if (length && isalnum((unsigned char)stem[length - 1]))
            stem[length++] = (char)(strchr("._", byte) ? byte : '-');
    }
    if (length && !isalnum((unsigned char)stem[length - 1]))
        stem[--length] = '\0';
    return length ? stem : "user";
}

/* The services' own lists cover --allow, which is not in the file. */
static bool is_mentioned(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (strings_contain(policy->services[i].allow, name))
            return true;
    return strings_contain(policy->sso.mentioned_names, name);
}

struct strings sso_names_offer(struct arena *arena, const struct policy *policy, const char *hint)
{
    const char *stem = stem_of(arena, hint);
    const char **names = arena_array(arena, NAMES_OFFERED, sizeof *names);
    size_t count = 0;
    for (int number = 1; number <= NAMES_OFFERED; number++) {
        const char *name = stem;
        if (number == NAMES_OFFERED)
            name = arena_format(arena, "%s-%.8s", stem, random_id(arena, ""));
        else if (number > 1)
            name = arena_format(arena, "%s-%d", stem, number);
        if (!is_mentioned(policy, name))
            names[count++] = name;
    }
    return (struct strings){names, count};
}
