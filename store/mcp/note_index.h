/*
 * SQLite's index of the notes finds their words itself. PostgreSQL's is a table of the words, which
 * are spelled here as SQLite would, before the write lock is taken. Private to store/.
 */
#pragma once

#include "store/sql/sql.h"

/* The words of a text, each between spaces, in lower case and with no accent on a Latin letter. */
struct slice note_words(struct arena *arena, struct slice text);

/* Indexes a row of note_record. Only PostgreSQL needs the note_words() of its title and text. */
void sql_index_note(struct database *database, int64_t id, struct slice title_words,
                    struct slice text_words);
