#include "core/base/text.h"

#include "core/base/memory.h"

#include <stdio.h>
#include <string.h>

#define BLOCK_BYTES 16

static size_t sequence_length(unsigned char lead)
{
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;
    if (lead < 0xe0)
        return 2;
    return lead < 0xf0 ? 3 : 4;
}

/* RFC 3629 §3: no overlong form, no surrogate, nothing past U+10FFFF. */
bool utf8_next(struct slice *rest, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)rest->data;
    size_t length = rest->length ? sequence_length(bytes[0]) : 0;
    if (!length || length > rest->length)
        return false;
    uint32_t value = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return false;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return false;
    *character = value;
    *rest = slice_after(*rest, length);
    return true;
}

size_t utf8_encode(char *out, uint32_t character)
{
    static const unsigned char leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1U + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(leads[length] | character);
    return length;
}

void utf8_append(struct buffer *out, uint32_t character)
{
    char bytes[4];
    buffer_append(out, (struct slice){bytes, utf8_encode(bytes, character)});
}

bool text_is_valid(struct slice bytes)
{
    uint32_t character = 0;
    while (bytes.length)
        if (!utf8_next(&bytes, &character) || !character)
            return false;
    return true;
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_character_is_hidden(uint32_t character)
{
    /* Controls, line separators, and Unicode's default ignorable code points. */
    static const uint32_t ranges[][2] = {
        {0x0, 0x1f},        {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},
        {0x61c, 0x61c},     {0x115f, 0x1160},   {0x17b4, 0x17b5},   {0x180b, 0x180f},
        {0x200b, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xfe00, 0xfe0f},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfffb},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1])
            return true;
    return false;
}

static bool is_printable(char byte)
{
    return (unsigned char)(byte - ' ') <= '~' - ' ';
}

/* With a fixed count and no early exit, the compiler tests the whole block at once. */
static bool is_printable_block(const char *block)
{
    unsigned char others = 0;
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        others |= !is_printable(block[i]);
    return !others;
}

size_t text_printable_length(struct slice bytes)
{
    size_t length = 0;
    while (bytes.length - length >= BLOCK_BYTES && is_printable_block(bytes.data + length))
        length += BLOCK_BYTES;
    while (length < bytes.length && is_printable(bytes.data[length]))
        length++;
    return length;
}

void text_append_visible(struct buffer *out, struct slice bytes)
{
    for (;;) {
        size_t plain = text_printable_length(bytes);
        buffer_append(out, slice_first(bytes, plain));
        bytes = slice_after(bytes, plain);
        if (!bytes.length)
            return;
        char escape[16] = "";
        uint32_t character = 0;
        if (!utf8_next(&bytes, &character)) {
            snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)bytes.data[0]);
            bytes = slice_after(bytes, 1);
        } else if (text_character_is_hidden(character)) {
            snprintf(escape, sizeof escape, "\\u{%x}", character);
        } else {
            utf8_append(out, character);
        }
        buffer_append_text(out, escape);
    }
}

char *text_visible(struct arena *arena, const char *text, size_t limit)
{
    struct slice bytes = slice_first(slice_of(text), limit);
    if (text_printable_length(bytes) == bytes.length)
        return arena_text(arena, bytes);
    struct buffer visible = {0};
    text_append_visible(&visible, bytes);
    char *copy = arena_text(arena, buffer_slice(&visible));
    buffer_free(&visible);
    return copy;
}

bool strings_contain(struct strings strings, const char *text)
{
    for (size_t i = 0; i < strings.count; i++)
        if (text_equal(strings.items[i], text))
            return true;
    return false;
}

bool strings_contain_all(struct strings strings, struct strings wanted)
{
    for (size_t i = 0; i < wanted.count; i++)
        if (!strings_contain(strings, wanted.items[i]))
            return false;
    return true;
}

struct strings strings_split(struct arena *arena, const char *text)
{
    struct slice word;
    size_t count = 0;
    for (struct slice rest = slice_of(text); slice_next(&rest, ' ', &word);)
        count += word.length > 0;
    if (!count)
        return (struct strings){0};
    const char **items = arena_array(arena, count, sizeof *items);
    count = 0;
    for (struct slice rest = slice_of(text); slice_next(&rest, ' ', &word);)
        if (word.length)
            items[count++] = arena_text(arena, word);
    return (struct strings){items, count};
}

char *strings_join(struct arena *arena, struct strings strings, const char *separator)
{
    size_t gap = slice_of(separator).length;
    size_t size = 1 + strings.count * gap;
    for (size_t i = 0; i < strings.count; i++)
        size += slice_of(strings.items[i]).length;
    char *text = arena_new(arena, size);
    char *end = text;
    for (size_t i = 0; i < strings.count; i++) {
        for (size_t k = 0; i > 0 && k < gap; k++)
            *end++ = separator[k];
        end = strings.items[i] ? stpcpy(end, strings.items[i]) : end;
    }
    return text;
}
