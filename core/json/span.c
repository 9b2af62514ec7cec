/*
 * Walks and decodes what json_scan() accepted. The grammar is not checked again: strings are
 * known to be closed, escapes whole and brackets balanced.
 */
#include "core/json/scan.h"

#include "core/base/text.h"

#include <string.h>

#define REPLACEMENT_CHARACTER 0xFFFD

enum span_type span_type(struct slice value)
{
    if (value.length == 0)
        return SPAN_ABSENT;
    switch (value.data[0]) {
    case 'n':
        return SPAN_NULL;
    case 'f':
        return SPAN_FALSE;
    case 't':
        return SPAN_TRUE;
    case '"':
        return SPAN_STRING;
    case '[':
        return SPAN_ARRAY;
    case '{':
        return SPAN_OBJECT;
    default:
        return SPAN_NUMBER;
    }
}

static struct slice between_delimiters(struct slice value)
{
    return (struct slice){value.data + 1, value.length - 2};
}

/* A quote ends the string unless an odd number of backslashes stands before it. */
static const char *skip_string(const char *at, const char *end)
{
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const char *run = at;
        while (run[-1] == '\\')
            run--;
        if ((at - run) % 2 == 0)
            return at + 1;
    }
    return end;
}

static const char *skip_container(const char *at, const char *end)
{
    size_t depth = 0;
    while (at < end) {
        char byte = *at;
        at = byte == '"' ? skip_string(at, end) : at + 1;
        if (byte == '{' || byte == '[')
            depth++;
        else if ((byte == '}' || byte == ']') && --depth == 0)
            break;
    }
    return at;
}

/* Outside a string, the only bytes up to the space are white space. */
static bool is_separator(char byte)
{
    return byte == ',' || byte == ':' || (unsigned char)byte <= ' ';
}

static const char *skip_value(const char *at, const char *end)
{
    if (*at == '"')
        return skip_string(at, end);
    if (*at == '{' || *at == '[')
        return skip_container(at, end);
    while (at < end && !is_separator(*at))
        at++;
    return at;
}

struct slice span_inside(struct slice value)
{
    enum span_type type = span_type(value);
    return type == SPAN_OBJECT || type == SPAN_ARRAY ? between_delimiters(value) : SLICE_ABSENT;
}

/* Takes the next key or value, and leaves `rest` at the separator after it. */
static bool take_value(struct slice *rest, struct slice *value)
{
    if (rest->length == 0)
        return false;
    const char *at = rest->data;
    const char *end = at + rest->length;
    while (at < end && is_separator(*at))
        at++;
    if (at == end)
        return false;
    const char *after = skip_value(at, end);
    *value = (struct slice){at, (size_t)(after - at)};
    *rest = (struct slice){after, (size_t)(end - after)};
    return true;
}

static bool colon_is_next(struct slice rest)
{
    size_t index = 0;
    while (index < rest.length && (unsigned char)rest.data[index] <= ' ')
        index++;
    return index < rest.length && rest.data[index] == ':';
}

/* The colon tells the two kinds apart, so a peer cannot pass ["name", "x"] for {"name": "x"}. */
bool span_next_member(struct slice *rest, struct span_member *member)
{
    if (take_value(rest, &member->key) && colon_is_next(*rest))
        return take_value(rest, &member->value);
    *rest = SLICE_ABSENT;
    return false;
}

bool span_next_element(struct slice *rest, struct slice *element)
{
    if (take_value(rest, element) && !colon_is_next(*rest))
        return true;
    *rest = SLICE_ABSENT;
    return false;
}

struct slice span_get(struct slice object, const char *key)
{
    struct slice found = SLICE_ABSENT;
    struct slice rest = span_inside(object);
    for (struct span_member member; span_next_member(&rest, &member);) {
        if (span_is(member.key, key))
            found = member.value;
    }
    return found;
}

/* Takes "\uXXXX". */
static uint32_t take_code_unit(const char **at)
{
    uint32_t unit = 0;
    for (int index = 2; index < 6; index++) {
        int digit = (unsigned char)(*at)[index];
        unit = unit << 4 | (uint32_t)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    *at += 6;
    return unit;
}

static bool is_surrogate(uint32_t character)
{
    return character >= 0xD800 && character <= 0xDFFF;
}

/* Takes one escape, or a surrogate pair. A lone surrogate is returned as itself. */
static uint32_t take_escape(const char **at, const char *end)
{
    static const char meanings[] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    unsigned char letter = (unsigned char)(*at)[1];
    if (letter != 'u') {
        *at += 2;
        return (uint32_t)meanings[letter];
    }
    uint32_t high = take_code_unit(at);
    const char *next = *at;
    if (high >> 10 != 0xD800 >> 10 || end - next < 6 || next[0] != '\\' || next[1] != 'u')
        return high;
    uint32_t low = take_code_unit(&next);
    if (low >> 10 != 0xDC00 >> 10)
        return high;
    *at = next;
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

static bool escaped_span_is(struct slice value, const char *text)
{
    const char *end = value.data + value.length - 1;
    for (const char *at = value.data + 1; at < end;) {
        if (*at != '\\') {
            if (*at++ != *text++)
                return false;
            continue;
        }
        uint32_t character = take_escape(&at, end);
        char bytes[4];
        size_t length = utf8_encode(bytes, character);
        if (character == 0 || is_surrogate(character) || strncmp(text, bytes, length) != 0)
            return false;
        text += length;
    }
    return *text == '\0';
}

/* Keys are compared with many names, and most differ from them in the first byte. */
bool span_is(struct slice value, const char *text)
{
    if (span_type(value) != SPAN_STRING || !text)
        return false;
    struct slice inside = between_delimiters(value);
    if (inside.length && *inside.data != *text && *inside.data != '\\')
        return false;
    return slice_contains(inside, '\\') ? escaped_span_is(value, text) : slice_is(inside, text);
}

/* No escape is shorter than what it stands for, so the result fits in the span's own length. */
static char *decode(struct arena *arena, struct slice value, size_t *length, bool *is_text)
{
    char *start = arena_new(arena, value.length);
    char *out = start;
    const char *end = value.data + value.length - 1;
    *is_text = true;
    for (const char *at = value.data + 1; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));
        out = mempcpy(out, at, (size_t)((escape ? escape : end) - at));
        if (!escape)
            break;
        at = escape;
        uint32_t character = take_escape(&at, end);
        if (character == 0 || is_surrogate(character))
            *is_text = false;
        out += utf8_encode(out, is_surrogate(character) ? REPLACEMENT_CHARACTER : character);
    }
    *length = (size_t)(out - start);
    return start;
}

char *span_text(struct arena *arena, struct slice value)
{
    if (span_type(value) != SPAN_STRING)
        return NULL;
    size_t length;
    bool is_text;
    char *text = decode(arena, value, &length, &is_text);
    return is_text ? text : NULL;
}

struct slice span_bytes(struct arena *arena, struct slice value)
{
    if (span_type(value) != SPAN_STRING)
        return SLICE_ABSENT;
    struct slice bytes;
    bool is_text;
    bytes.data = decode(arena, value, &bytes.length, &is_text);
    return bytes;
}

bool span_integer(struct slice value, int64_t *integer)
{
    if (span_type(value) != SPAN_NUMBER)
        return false;
    if (value.data[0] != '-')
        return slice_to_integer(value, integer);
    if (slice_is(value, "-9223372036854775808")) {
        *integer = INT64_MIN;
        return true;
    }
    if (!slice_to_integer(slice_after(value, 1), integer))
        return false;
    *integer = -*integer;
    return true;
}

bool span_is_among(struct slice value, const char *const *names)
{
    for (; names && *names; names++) {
        if (span_is(value, *names))
            return true;
    }
    return false;
}
