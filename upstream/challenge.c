#include "upstream/challenge.h"

#include "core/base/text.h"

#include <string.h>

#define BLANKS " \t"

static struct slice take_until(const char **rest, const char *ends)
{
    struct slice taken = {*rest, strcspn(*rest, ends)};
    *rest += taken.length;
    return taken;
}

/* Some servers leave the quotes off a URL. */
static const char *take_value(struct arena *arena, const char **rest)
{
    if (**rest != '"')
        return arena_text(arena, take_until(rest, BLANKS ","));
    struct buffer value = {0};
    for (++*rest; **rest && **rest != '"'; ++*rest) {
        *rest += **rest == '\\' && (*rest)[1];
        buffer_append_byte(&value, **rest);
    }
    *rest += **rest == '"';
    const char *text = arena_text(arena, buffer_slice(&value));
    buffer_free(&value);
    return text;
}

static void keep_parameter(struct challenge *challenge, struct slice name, const char *value)
{
    if (!*value)
        return;
    if (slice_is_caseless(name, "error"))
        challenge->error = value;
    else if (slice_is_caseless(name, "scope"))
        challenge->scope = value;
    else if (slice_is_caseless(name, "resource_metadata"))
        challenge->resource_metadata = value;
}

struct challenge challenge_read(struct arena *arena, const char *header)
{
    struct challenge challenge = {0};
    bool in_bearer = false;
    for (const char *rest = header ? header : ""; *(rest += strspn(rest, BLANKS ","));) {
        struct slice word = take_until(&rest, BLANKS ",=");
        rest += strspn(rest, BLANKS);
        if (*rest != '=') { /* a word with no value names a scheme */
            in_bearer = slice_is_caseless(word, "Bearer");
            challenge.is_bearer |= in_bearer;
            continue;
        }
        rest += 1 + strspn(rest + 1, BLANKS);
        const char *value = take_value(arena, &rest);
        if (in_bearer)
            keep_parameter(&challenge, word, value);
    }
    return challenge;
}

static bool is_scope_token(struct slice word)
{
    for (size_t i = 0; i < word.length; i++)
        if (word.data[i] <= ' ' || word.data[i] > '~' || strchr("\"\\", word.data[i]))
            return false;
    return word.length > 0;
}

static void add_words(struct buffer *scope, const char *words)
{
    struct slice rest = slice_of(words);
    for (struct slice word; slice_next(&rest, ' ', &word);) {
        bool is_new = is_scope_token(word) && scope->length + word.length < SCOPE_BYTES_MAX;
        struct slice held = buffer_slice(scope);
        for (struct slice other; is_new && slice_next(&held, ' ', &other);)
            is_new = !slice_equal(word, other);
        if (is_new && scope->length)
            buffer_append_byte(scope, ' ');
        if (is_new)
            buffer_append(scope, word);
    }
}

const char *scope_union(struct arena *arena, const char *scope, const char *more)
{
    struct buffer all = {0};
    add_words(&all, scope);
    add_words(&all, more);
    const char *text = all.length ? arena_text(arena, buffer_slice(&all)) : NULL;
    buffer_free(&all);
    return text;
}
