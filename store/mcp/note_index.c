#include "store/mcp/note_index.h"

#include "core/base/text.h"

#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>

#define WORD_CATEGORIES (UC_CATEGORY_MASK_L | UC_CATEGORY_MASK_N | UC_CATEGORY_MASK_Co)

static bool is_combining_accent(uint32_t character)
{
    return character >= 0x300 && character <= 0x36F;
}

/* By way of upper case, so that both Greek sigmas become one. */
static uint32_t fold(uint32_t character)
{
    ucs4_t parts[UC_DECOMPOSITION_MAX_LENGTH];
    uint32_t base = character;
    while (uc_canonical_decomposition(base, parts) > 0)
        base = parts[0];
    return uc_tolower(uc_toupper(base < 0x80 ? base : character));
}

struct slice note_words(struct arena *arena, struct slice text)
{
    struct buffer out = {0};
    bool is_in_word = false;
    buffer_append_byte(&out, ' ');
    for (uint32_t character; utf8_next(&text, &character);) {
        if (is_combining_accent(character))
            continue;
        bool was_in_word = is_in_word;
        is_in_word = uc_is_general_category_withtable(character, WORD_CATEGORIES);
        if (is_in_word || was_in_word)
            utf8_append(&out, is_in_word ? fold(character) : ' ');
    }
    if (is_in_word)
        buffer_append_byte(&out, ' ');
    struct slice words = arena_slice(arena, buffer_slice(&out));
    buffer_wipe(&out);
    return words;
}

void sql_index_note(struct database *database, int64_t id, struct slice title_words,
                    struct slice text_words)
{
    if (sql_is_postgres(database))
        sql_run(database,
                "INSERT INTO note_index (rowid, user_id, title, text)"
                " SELECT id, user_id, ?2, ?3 FROM note_record WHERE id = ?1",
                SQL_VALUES(sql_integer(id), sql_slice(title_words), sql_slice(text_words)));
    else
        sql_run(database,
                "INSERT INTO note_index (rowid, user_id, title, text)"
                " SELECT id, user_id, title, text FROM note_record WHERE id = ?1",
                SQL_VALUES(sql_integer(id)));
}
