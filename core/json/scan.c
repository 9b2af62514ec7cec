/* The grammar of RFC 8259, checked in one pass with no recursion and no allocation. */
#include "core/json/scan.h"

#include "core/base/text.h"
#include "core/json/plain.h"

#include <assert.h>
#include <ctype.h>

struct scanner {
    const char *at;
    const char *end;
    const char *reason;
    size_t depth;
    size_t depth_max;
    char *closers; /* the bracket that ends each open container */
};

static bool fail(struct scanner *scanner, const char *reason)
{
    scanner->reason = scanner->at == scanner->end ? "the text ends too soon" : reason;
    return false;
}

/* NUL at the end, which no rule accepts. */
static char peek(const struct scanner *scanner)
{
    if (scanner->at == scanner->end)
        return '\0';
    return *scanner->at;
}

static bool take(struct scanner *scanner, char byte)
{
    if (peek(scanner) != byte)
        return false;
    scanner->at++;
    return true;
}

static void take_space(struct scanner *scanner)
{
    for (char byte; (byte = peek(scanner)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t';)
        scanner->at++;
}

static bool take_digits(struct scanner *scanner)
{
    const char *start = scanner->at;
    while (peek(scanner) >= '0' && peek(scanner) <= '9')
        scanner->at++;
    return scanner->at > start;
}

/* §6. A number of any size is accepted, since it is never converted. */
static bool scan_number(struct scanner *scanner)
{
    take(scanner, '-');
    if (!take(scanner, '0') && !take_digits(scanner))
        return fail(scanner, "expected a value");
    if (take(scanner, '.') && !take_digits(scanner))
        return fail(scanner, "expected a digit after the decimal point");
    if (!take(scanner, 'e') && !take(scanner, 'E'))
        return true;
    if (!take(scanner, '+'))
        take(scanner, '-');
    return take_digits(scanner) || fail(scanner, "expected a digit in the exponent");
}

/* §7, after the backslash. The grammar allows a lone surrogate (§8.2), and so does a relay. */
static bool scan_escape(struct scanner *scanner)
{
    switch (peek(scanner)) {
    case '"':
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        scanner->at++;
        return true;
    case 'u':
        scanner->at++;
        for (int digit = 0; digit < 4; digit++, scanner->at++) {
            if (!isxdigit((unsigned char)peek(scanner)))
                return fail(scanner, "expected four hexadecimal digits after \\u");
        }
        return true;
    default:
        return fail(scanner, "unknown escape in a string");
    }
}

static bool scan_beyond_ascii(struct scanner *scanner)
{
    struct slice rest = {scanner->at, (size_t)(scanner->end - scanner->at)};
    uint32_t character;
    while (rest.length > 0 && (unsigned char)*rest.data >= 0x80) {
        if (!utf8_next(&rest, &character))
            return fail(scanner, "invalid UTF-8");
        scanner->at = rest.data;
    }
    return true;
}

/* §7, after the opening quote. */
static bool scan_string(struct scanner *scanner)
{
    for (;;) {
        scanner->at = plain_skip(scanner->at, scanner->end);
        if (take(scanner, '"'))
            return true;
        if ((unsigned char)peek(scanner) < 0x20)
            return fail(scanner, "unescaped control character in a string");
        if (!(take(scanner, '\\') ? scan_escape(scanner) : scan_beyond_ascii(scanner)))
            return false;
    }
}

static bool scan_word(struct scanner *scanner, const char *word)
{
    for (; *word; word++) {
        if (!take(scanner, *word))
            return fail(scanner, "expected true, false or null");
    }
    return true;
}

static bool scan_scalar(struct scanner *scanner)
{
    switch (peek(scanner)) {
    case '"':
        scanner->at++;
        return scan_string(scanner);
    case 't':
        return scan_word(scanner, "true");
    case 'f':
        return scan_word(scanner, "false");
    case 'n':
        return scan_word(scanner, "null");
    default:
        return scan_number(scanner);
    }
}

/* What stands before a value: white space and, in an object, the key and its colon. */
static bool scan_lead_in(struct scanner *scanner)
{
    take_space(scanner);
    if (scanner->depth == 0 || scanner->closers[scanner->depth - 1] != '}')
        return true;
    if (!take(scanner, '"'))
        return fail(scanner, "expected a key in double quotes");
    if (!scan_string(scanner))
        return false;
    take_space(scanner);
    if (!take(scanner, ':'))
        return fail(scanner, "expected a colon after the key");
    take_space(scanner);
    return true;
}

/* Opens containers until one whole value has passed: a scalar, or an empty container. */
static bool scan_inward(struct scanner *scanner)
{
    while (scan_lead_in(scanner)) {
        char opener = peek(scanner);
        if (opener != '{' && opener != '[')
            return scan_scalar(scanner);
        if (scanner->depth == scanner->depth_max)
            return fail(scanner, "nested too deeply");
        char closer = opener == '{' ? '}' : ']';
        scanner->at++;
        take_space(scanner);
        if (take(scanner, closer))
            return true;
        scanner->closers[scanner->depth++] = closer;
    }
    return false;
}

/* Closes containers until a comma promises another value, or none is open. */
static bool scan_outward(struct scanner *scanner)
{
    for (; scanner->depth > 0; scanner->depth--) {
        take_space(scanner);
        if (take(scanner, ','))
            return true;
        if (!take(scanner, scanner->closers[scanner->depth - 1]))
            return fail(scanner, "expected a comma or a closing bracket");
    }
    return true;
}

static bool scan_text(struct scanner *scanner)
{
    do {
        if (!scan_inward(scanner) || !scan_outward(scanner))
            return false;
    } while (scanner->depth > 0);
    take_space(scanner);
    return scanner->at == scanner->end || fail(scanner, "more text follows the value");
}

struct slice json_scan_within(struct slice bytes, size_t depth_max, struct scan_error *error)
{
    assert(depth_max <= JSON_DEPTH_CEILING);
    char closers[JSON_DEPTH_CEILING];
    const char *start = bytes.data ? bytes.data : "";
    struct scanner scanner = {
        .at = start, .end = start + bytes.length, .depth_max = depth_max, .closers = closers};
    if (scan_text(&scanner))
        return slice_trim(bytes);
    if (error)
        *error = (struct scan_error){scanner.reason, (size_t)(scanner.at - start)};
    return SLICE_ABSENT;
}

struct slice json_scan(struct slice bytes, struct scan_error *error)
{
    return json_scan_within(bytes, SCAN_DEPTH_MAX, error);
}
