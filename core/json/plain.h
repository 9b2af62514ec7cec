/* The inner loop of reading and of writing a JSON string. Private to core/json/. */
#pragma once

#include "core/base/slice.h"

#include <endian.h>
#include <string.h>

/* ASCII that stands for itself between quotes (RFC 8259 §7). */
static inline bool plain_byte(char byte)
{
    unsigned char value = (unsigned char)byte;
    return value >= 0x20 && value < 0x80 && value != '"' && value != '\\';
}

/*
 * The first byte from `at` that is not plain, or `end`. Eight are tested at once: subtracting
 * sets a byte's top bit if it is below the bound, or is zero after the XOR. A borrow can mark
 * a plain byte too, but only above one that is rightly marked, so the lowest mark is exact.
 */
static inline const char *plain_skip(const char *at, const char *end)
{
    const uint64_t each = 0x0101010101010101;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t control = word - each * 0x20;
        uint64_t quote = (word ^ (each * '"')) - each;
        uint64_t backslash = (word ^ (each * '\\')) - each;
        uint64_t marks = (word | control | quote | backslash) & (each * 0x80);
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (at < end && plain_byte(*at))
        at++;
    return at;
}
