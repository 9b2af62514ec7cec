#include "store/postgres/dialect.h"

#include "core/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define ESCAPE "\xF4\x8F\xBF\xBF"
#define ESCAPE_CHARACTER 0x10FFFF

static const char hex_digits[] = "0123456789abcdef";

static bool take(const char **rest, const char *prefix)
{
    bool found = strncmp(*rest, prefix, strlen(prefix)) == 0;
    if (found)
        *rest += strlen(prefix);
    return found;
}

/* Returns what follows the number. */
static const char *append_parameter(struct buffer *out, const char *digits,
                                    const struct sql_value *values)
{
    char *end = NULL;
    long number = strtol(digits, &end, 10);
    buffer_append_text(out, "($");
    buffer_append_integer(out, number);
    buffer_append_text(out, values[number - 1].type == SQL_TYPE_TEXT ? " COLLATE \"C\")" : ")");
    return end;
}

/* The statements are our own, and none has any of these words inside a string. */
void dialect_translate(struct buffer *out, const char *sql, const struct sql_value *values)
{
    while (*sql) {
        if (values && take(&sql, "?"))
            sql = append_parameter(out, sql, values);
        else if (take(&sql, " LIKE "))
            buffer_append_text(out, " ILIKE ");
        else if (take(&sql, " INDEXED BY "))
            sql += strcspn(sql, " ");
        else if (!take(&sql, " NOT INDEXED"))
            buffer_append_byte(out, *sql++);
    }
}

static bool has_escape(struct slice text)
{
    return memmem(text.data, text.length, ESCAPE, strlen(ESCAPE)) != NULL;
}

static struct slice move_to(struct arena *arena, struct buffer *buffer)
{
    struct slice copy = arena_slice(arena, buffer_slice(buffer));
    buffer_wipe(buffer);
    return copy;
}

struct slice dialect_escape(struct arena *arena, struct slice text)
{
    if (!text.data || (text_is_valid(text) && !has_escape(text)))
        return text;
    struct buffer out = {0};
    while (text.length) {
        unsigned char byte = (unsigned char)text.data[0];
        uint32_t character = 0;
        if (byte && utf8_next(&text, &character)) {
            utf8_append(&out, character);
            if (character == ESCAPE_CHARACTER)
                buffer_append_text(&out, ESCAPE);
            continue;
        }
        buffer_append_text(&out, ESCAPE);
        buffer_append_byte(&out, hex_digits[byte / 16]);
        buffer_append_byte(&out, hex_digits[byte % 16]);
        text = slice_after(text, 1);
    }
    return move_to(arena, &out);
}

/* Takes two hexadecimal digits. */
static bool take_byte(struct slice *rest, char *byte)
{
    if (rest->length < 2 || !isxdigit((unsigned char)rest->data[0]) ||
        !isxdigit((unsigned char)rest->data[1]))
        return false;
    const char digits[] = {rest->data[0], rest->data[1], '\0'};
    *byte = (char)strtol(digits, NULL, 16);
    *rest = slice_after(*rest, 2);
    return true;
}

/* An escape that substr() has cut short stands for itself. */
struct slice dialect_unescape(struct arena *arena, struct slice text)
{
    if (!has_escape(text))
        return text;
    struct buffer out = {0};
    while (text.length) {
        char byte = text.data[0];
        bool is_escape = slice_starts_with(text, ESCAPE);
        text = slice_after(text, is_escape ? strlen(ESCAPE) : 1);
        if (!is_escape || take_byte(&text, &byte)) {
            buffer_append_byte(&out, byte);
            continue;
        }
        buffer_append_text(&out, ESCAPE);
        if (slice_starts_with(text, ESCAPE))
            text = slice_after(text, strlen(ESCAPE));
    }
    return move_to(arena, &out);
}
