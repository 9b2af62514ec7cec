#include "core/base/encoding.h"

#include <ctype.h>
#include <string.h>

#define ALPHANUMERICS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const char standard_alphabet[] = ALPHANUMERICS "+/";
static const char url_alphabet[] = ALPHANUMERICS "-_";

static void encode(struct buffer *out, struct slice bytes, const char *alphabet)
{
    char *room = buffer_reserve(out, (bytes.length * 4 + 2) / 3);
    if (!room)
        return;
    size_t written = 0;
    uint32_t bits = 0;
    unsigned count = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        bits = (bits & 0xff) << 8 | (unsigned char)bytes.data[i];
        for (count += 8; count >= 6; count -= 6)
            room[written++] = alphabet[bits >> (count - 6) & 63];
    }
    if (count)
        room[written++] = alphabet[bits << (6 - count) & 63];
    buffer_commit(out, written);
}

static int digit_value(char digit, const char *alphabet)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    if (digit == alphabet[62])
        return 62;
    return digit == alphabet[63] ? 63 : -1;
}

static bool decode(struct buffer *out, struct slice text, const char *alphabet)
{
    char *room = buffer_reserve(out, text.length * 3 / 4);
    if (!room)
        return false;
    size_t written = 0;
    size_t read = 0;
    uint32_t bits = 0;
    unsigned count = 0;
    for (; read < text.length; read++) {
        int value = digit_value(text.data[read], alphabet);
        if (value < 0)
            break;
        bits = bits << 6 | (uint32_t)value;
        count += 6;
        if (count >= 8) {
            count -= 8;
            room[written++] = (char)(bits >> count);
            bits &= (1U << count) - 1;
        }
    }
    buffer_commit(out, written);
    /* Stray bits would give one value several spellings (RFC 4648 §3.5). */
    return read == text.length && count < 6 && bits == 0;
}

void base64_encode(struct buffer *out, struct slice bytes)
{
    encode(out, bytes, standard_alphabet);
    buffer_append(out, slice_first(SLICE("=="), (3 - bytes.length % 3) % 3));
}

bool base64_decode(struct buffer *out, struct slice text)
{
    if (text.length % 4)
        return false;
    for (int i = 0; i < 2 && slice_ends_with(text, "="); i++)
        text.length--;
    return decode(out, text, standard_alphabet);
}

void base64url_encode(struct buffer *out, struct slice bytes)
{
    encode(out, bytes, url_alphabet);
}

bool base64url_decode(struct buffer *out, struct slice text)
{
    return decode(out, text, url_alphabet);
}

char *base64url_text(struct arena *arena, struct slice bytes)
{
    struct buffer encoded = {0};
    base64url_encode(&encoded, bytes);
    char *text = arena_text(arena, buffer_slice(&encoded));
    buffer_wipe(&encoded);
    return text;
}

bool base64url_is_text(const char *text)
{
    return *text && !text[strspn(text, url_alphabet)];
}

void percent_encode(struct buffer *out, struct slice bytes)
{
    static const char hexadecimal[] = "0123456789ABCDEF";
    for (size_t i = 0; i < bytes.length; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if (byte && strchr(ALPHANUMERICS "-._~", byte)) {
            buffer_append_byte(out, (char)byte);
        } else {
            char escape[] = {'%', hexadecimal[byte >> 4], hexadecimal[byte & 15]};
            buffer_append(out, (struct slice){escape, sizeof escape});
        }
    }
}

static int hexadecimal_value(char digit)
{
    int lower = tolower((unsigned char)digit);
    if (!isxdigit(lower))
        return -1;
    return isdigit(lower) ? lower - '0' : lower - 'a' + 10;
}

bool percent_decode(struct buffer *out, struct slice text, bool plus_is_space)
{
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (byte == '%') {
            int high = text.length - i > 2 ? hexadecimal_value(text.data[i + 1]) : -1;
            int low = high >= 0 ? hexadecimal_value(text.data[i + 2]) : -1;
            if (low < 0)
                return false;
            byte = (char)(high << 4 | low);
            i += 2;
        } else if (byte == '+' && plus_is_space) {
            byte = ' ';
        }
        buffer_append_byte(out, byte);
    }
    return !out->overflowed;
}
