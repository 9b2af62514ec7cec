/* What notes.c and note_search.c share. Private to store/mcp/. */
#pragma once

#include "store/mcp/notes.h"
#include "store/sql/sql.h"

#define NOTE_COLUMNS "note_record.title, size, revision, updated_at_ms"
#define NOTE_COLUMN_COUNT 4

/* From a row that starts with NOTE_COLUMNS. The text is left NULL. */
struct note note_from_row(struct row *row, struct arena *arena);
