/* Prints lists as tables or JSON. Clients choose their own names, so all text is escaped. */
#include "app/cli/command.h"
#include "core/base/utc.h"
#include "web/page.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>

void command_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void append_value(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        text_append_visible(out,
                            (struct slice){json_string_value(value), json_string_length(value)});
    else if (json_is_integer(value))
        buffer_append_integer(out, json_integer_value(value));
    else if (json_is_boolean(value))
        buffer_append_text(out, json_is_true(value) ? "yes" : "no");
}

static const char *cell_text(struct arena *arena, const json_t *value)
{
    struct buffer cell = {0};
    append_value(&cell, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append_text(&cell, i ? " " : "");
        append_value(&cell, json_array_get(value, i));
    }
    const char *text = cell.length ? arena_text(arena, buffer_slice(&cell)) : "-";
    buffer_free(&cell);
    return text;
}

static const char *heading(struct arena *arena, const char *key)
{
    char *text = arena_string(arena, key);
    for (char *letter = text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return text;
}

/* In a terminal, an accent takes no column and an ideograph takes two. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    uint32_t character = 0;
    for (struct slice rest = slice_of(text); utf8_next(&rest, &character);) {
        int columns = wcwidth((wchar_t)character);
        width += columns < 0 ? 1 : (size_t)columns;
    }
    return width;
}

static void print_table(struct arena *arena, const json_t *rows, const struct column *columns,
                        size_t column_count)
{
    size_t line_count = json_array_size(rows) + 1;
    const char **cells = arena_array(arena, line_count * column_count, sizeof *cells);
    size_t *widths = arena_array(arena, column_count, sizeof *widths);
    const char **cell = cells;
    for (size_t line = 0; line < line_count; line++) {
        for (size_t column = 0; column < column_count; column++, cell++) {
            const char *key = columns[column].key;
            *cell = line ? cell_text(arena, json_object_get(json_array_get(rows, line - 1), key))
                         : heading(arena, key);
            if (width_of(*cell) > widths[column])
                widths[column] = width_of(*cell);
        }
    }
    cell = cells;
    for (size_t line = 0; line < line_count; line++) {
        for (size_t column = 0; column < column_count; column++, cell++) {
            size_t padding = column + 1 < column_count ? widths[column] - width_of(*cell) + 2 : 0;
            printf("%s%*s", *cell, (int)padding, "");
        }
        putchar('\n');
    }
}

void command_print_list(struct invocation *invocation, json_t *rows, const struct column *columns,
                        size_t column_count)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        for (const struct column *column = columns; column < columns + column_count; column++) {
            const json_t *value = json_object_get(row, column->key);
            int64_t seconds = json_integer_value(value); /* 0 stands for never */
            if (column->is_time && json_is_integer(value))
                page_set_text(row, column->key,
                              seconds ? utc_text(&invocation->arena, seconds) : NULL);
        }
    }
    if (flag_is_set(invocation, "json")) {
        command_print_json(rows);
        return;
    }
    setlocale(LC_CTYPE, "C.UTF-8"); /* for wcwidth() */
    print_table(&invocation->arena, rows, columns, column_count);
    setlocale(LC_CTYPE, "C");
}
