/* Makes PostgreSQL read statements and text as SQLite does. Private to store/postgres/. */
#pragma once

#include "core/base/buffer.h"
#include "store/sql/sql.h"

/*
 * Appends the statement in PostgreSQL's spelling: ?1 becomes $1, text compares by its bytes, LIKE
 * ignores case, and SQLite's choice of an index is left out.
 */
void dialect_translate(struct buffer *out, const char *sql, const struct sql_value *values);

/*
 * PostgreSQL refuses text with NUL or invalid UTF-8. Each such byte is stored as the noncharacter
 * U+10FFFF and two hexadecimal digits, and U+10FFFF itself is doubled. So different texts stay
 * different, and valid ones keep their order. Both return `text` itself if it needs no change.
 */
struct slice dialect_escape(struct arena *arena, struct slice text);
struct slice dialect_unescape(struct arena *arena, struct slice text);
