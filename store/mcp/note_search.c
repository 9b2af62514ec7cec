/*
 * Search for whatever a person types. Each word reaches FTS5 in quotes, so nothing typed
 * is ever query syntax. The index cannot find a symbol, or a word inside a script that is written
 * without spaces, so those are looked for in the user's own notes as substrings.
 *
 * FTS5's own rank is not used: it weighs a word by how rare it is in the whole table, so the order
 * of one user's results would tell what others have written.
 *
 * In PostgreSQL, note_index holds each note's words as note_words() spells them, and the user's
 * own rows are read through. Its full-text search would miss the end of a long note.
 */
#include "core/base/memory.h"
#include "core/base/text.h"
#include "store/mcp/note_index.h"
#include "store/mcp/note_rows.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The work of a search grows with its words, so the rest of a longer query is left unread. */
#define QUERY_BYTES 256

/* In rising order: a word is of the highest kind among its characters. */
enum word_kind {
    WORD_SEPARATOR,
    WORD_PUNCTUATION,
    WORD_INDEXED,
    WORD_SUBSTRING,
};

/* The first range that holds a character decides. Any other is a symbol or an unspaced script. */
static const struct {
    uint32_t first;
    uint32_t last;
    enum word_kind kind;
} ranges[] = {
    {0x0000, 0x0020, WORD_SEPARATOR},   {0x007F, 0x00A0, WORD_SEPARATOR},
    {0x0021, 0x00BF, WORD_PUNCTUATION}, {0x00C0, 0x0DFF, WORD_INDEXED}, /* Latin to Sinhala */
    {0x1E00, 0x1FFF, WORD_INDEXED},                                     /* accented Latin, Greek */
    {0x2000, 0x200A, WORD_SEPARATOR},   {0x200B, 0x206F, WORD_PUNCTUATION},
    {0x3000, 0x3002, WORD_SEPARATOR},   {0x300C, 0x300F, WORD_SEPARATOR}, /* CJK stops, quotes */
    {0xFF01, 0xFF01, WORD_SEPARATOR},   {0xFF0C, 0xFF0C, WORD_SEPARATOR},
    {0xFF1F, 0xFF1F, WORD_SEPARATOR},
};

static enum word_kind kind_of(uint32_t character)
{
    if (character < 0x80 && isalnum((int)character))
        return WORD_INDEXED;
    for (size_t index = 0; index < COUNT_OF(ranges); index++) {
        if (character >= ranges[index].first && character <= ranges[index].last)
            return ranges[index].kind;
    }
    return WORD_SUBSTRING;
}

/* Takes a word and the separator after it. Between two separators the word is empty. */
static enum word_kind take_word(struct slice *rest, struct slice *word)
{
    enum word_kind highest = WORD_SEPARATOR;
    *word = slice_first(*rest, 0);
    for (uint32_t character; utf8_next(rest, &character);) {
        enum word_kind kind = kind_of(character);
        if (kind == WORD_SEPARATOR)
            return highest;
        if (kind > highest)
            highest = kind;
        word->length = (size_t)(rest->data - word->data);
    }
    *rest = SLICE_ABSENT;
    return highest;
}

/* A letter or two, as in "a" or "C++", would start a good part of all words. */
static bool is_prefix(struct slice word)
{
    size_t letters = 0;
    for (uint32_t character; utf8_next(&word, &character);)
        letters += kind_of(character) == WORD_INDEXED;
    return letters >= 3;
}

/* A prefix goes without its final space. */
static json_t *spelling_of(struct arena *arena, struct slice word)
{
    struct slice spelling = note_words(arena, word);
    return json_stringn(spelling.data, spelling.length - is_prefix(word));
}

/* Cuts a long query, between two words if possible. */
static struct slice shortened(struct slice query)
{
    if (query.length <= QUERY_BYTES)
        return query;
    const char *space = memrchr(query.data, ' ', QUERY_BYTES);
    return slice_first(query, space ? (size_t)(space - query.data) : QUERY_BYTES);
}

static void append_quoted(struct buffer *out, struct slice text)
{
    buffer_append_byte(out, '"');
    for (size_t index = 0; index < text.length; index++) {
        if (text.data[index] == '"')
            buffer_append_byte(out, '"');
        buffer_append_byte(out, text.data[index]);
    }
    buffer_append_byte(out, '"');
}

struct search {
    struct arena *arena;
    const char *user_id;
    size_t limit;
    const atomic_bool *cancelled;
    struct note_page *page;
    const char *anywhere;   /* an FTS5 query, or NULL if no word is indexed */
    const char *in_title;   /* likewise */
    const char *spellings;  /* a JSON array of what PostgreSQL's index must hold */
    const char *substrings; /* a JSON array */
    const char *words;      /* likewise, with the indexed words too */
};

/* Naming the user lets the index skip others' notes. The SQL, not this, enforces access. */
static const char *index_query(struct search *search, const char *columns, struct slice phrases)
{
    struct buffer query = {0};
    buffer_append_text(&query, "user_id:");
    append_quoted(&query, slice_of(search->user_id));
    buffer_append_text(&query, " AND ");
    buffer_append_text(&query, columns);
    buffer_append_text(&query, ":(");
    buffer_append(&query, phrases);
    buffer_append_byte(&query, ')');
    const char *text = arena_text(search->arena, buffer_slice(&query));
    buffer_free(&query);
    return text;
}

static const char *json_list(struct arena *arena, const json_t *array)
{
    char *text = memory_check(json_dumps(array, JSON_COMPACT));
    arena_defer(arena, free, text);
    return text;
}

/* Punctuation that stands alone, as in "milk & eggs", counts only if there is nothing else. */
static void read_query(struct search *search, struct slice rest)
{
    struct buffer phrases = {0};
    json_t *words = arena_json(search->arena, json_array());
    json_t *substrings = arena_json(search->arena, json_array());
    json_t *spellings = arena_json(search->arena, json_array());
    json_t *punctuation = arena_json(search->arena, json_array());
    while (rest.length > 0) {
        struct slice word;
        enum word_kind kind = take_word(&rest, &word);
        if (kind >= WORD_INDEXED)
            json_array_append_new(words, json_stringn(word.data, word.length));
        if (kind == WORD_INDEXED) {
            append_quoted(&phrases, word);
            buffer_append_text(&phrases, is_prefix(word) ? "* " : " ");
            json_array_append_new(spellings, spelling_of(search->arena, word));
        } else if (kind != WORD_SEPARATOR) {
            json_array_append_new(kind == WORD_SUBSTRING ? substrings : punctuation,
                                  json_stringn(word.data, word.length));
        }
    }
    if (phrases.length > 0) {
        search->anywhere = index_query(search, "{title text}", buffer_slice(&phrases));
        search->in_title = index_query(search, "title", buffer_slice(&phrases));
    } else if (json_array_size(substrings) == 0) {
        words = substrings = punctuation;
    }
    buffer_free(&phrases);
    search->spellings = json_list(search->arena, spellings);
    search->substrings = json_list(search->arena, substrings);
    search->words = json_list(search->arena, words);
}

#define FOUND_BY(query) "id IN (SELECT rowid FROM note_index WHERE note_index MATCH " query ")"
#define EACH_SUBSTRING(test) "NOT EXISTS (SELECT 1 FROM json_each(?2) WHERE NOT (" test "))"
#define PLACE_IN_TEXT "instr(lower(text), lower(value))"
#define IN_TITLE "instr(lower(title), lower(value)) > 0"
#define IN_TEXT PLACE_IN_TEXT " > 0"
#define EACH_WORD(test) "NOT EXISTS (SELECT 1 FROM wanted WHERE NOT (" test "))"

static struct row *first_match_in_postgres(struct database *database, const struct search *search)
{
    /* clang-format off */
    static const char sql[] =
        "WITH wanted AS MATERIALIZED (SELECT value AS word FROM json_each(?3)),"
        " found AS (SELECT rowid AS id, " EACH_WORD("instr(title, word) > 0") " AS in_title"
        " FROM note_index WHERE user_id = ?1"
        " AND " EACH_WORD("instr(title, word) > 0 OR instr(text, word) > 0") ")"
        " SELECT " NOTE_COLUMNS ", id FROM note_record JOIN found USING (id)"
        " WHERE user_id = ?1 AND " EACH_SUBSTRING(IN_TITLE " OR " IN_TEXT)
        " ORDER BY in_title DESC, updated_at_ms DESC, title";
    /* clang-format on */
    return sql_first(database, sql,
                     SQL_VALUES(sql_text(search->user_id), sql_text(search->substrings),
                                sql_text(search->spellings)));
}

static struct row *first_match(struct database *database, const struct search *search)
{
    /* clang-format off */
    static const char with_index[] =
        "SELECT " NOTE_COLUMNS ", id FROM note_record"
        " WHERE user_id = ?1 AND " FOUND_BY("?3") " AND " EACH_SUBSTRING(IN_TITLE " OR " IN_TEXT)
        " ORDER BY " FOUND_BY("?4") " DESC, updated_at_ms DESC, title";
    static const char without_index[] =
        "SELECT " NOTE_COLUMNS ", id FROM note_record"
        " WHERE user_id = ?1 AND " EACH_SUBSTRING(IN_TITLE " OR " IN_TEXT)
        " ORDER BY " EACH_SUBSTRING(IN_TITLE) " DESC, updated_at_ms DESC, title";
    /* clang-format on */
    struct sql_value user = sql_text(search->user_id);
    struct sql_value substrings = sql_text(search->substrings);
    if (!search->anywhere)
        return sql_first(database, without_index, SQL_VALUES(user, substrings));
    if (sql_is_postgres(database))
        return first_match_in_postgres(database, search);
    return sql_first(
        database, with_index,
        SQL_VALUES(user, substrings, sql_text(search->anywhere), sql_text(search->in_title)));
}

/*
 * The excerpt is taken from around the first word that the text holds as typed, or else from its
 * start. FTS5's snippet() takes time in the square of the number of matches, which one repetitive
 * note makes ruinous.
 */
static const char *excerpt(struct database *database, const struct search *search, int64_t id)
{
    struct row *row =
        sql_first(database,
                  "SELECT substr(text, coalesce((SELECT CASE WHEN " PLACE_IN_TEXT " > 60"
                  " THEN " PLACE_IN_TEXT " - 60 END FROM json_each(?2) WHERE " IN_TEXT
                  " LIMIT 1), 1), 240) FROM note_record WHERE id = ?1",
                  SQL_VALUES(sql_integer(id), sql_text(search->words)));
    return row ? row_text(row, 0, search->arena) : "";
}

static int is_cancelled(void *context)
{
    return atomic_load(((const struct search *)context)->cancelled);
}

/*
 * The open statement holds one snapshot, so an id cannot pass to another note before its
 * excerpt. PostgreSQL never uses an id again.
 */
static enum store_result search_notes(struct database *database, void *context)
{
    const struct search *search = context;
    struct note_page *page = search->page;
    sql_stop_when(database, is_cancelled, context);
    struct row *row = first_match(database, search);
    for (; row && page->count < search->limit; row = sql_next(row)) {
        struct note *note = &page->notes[page->count++];
        *note = note_from_row(row, search->arena);
        note->text = excerpt(database, search, row_integer(row, NOTE_COLUMN_COUNT));
    }
    page->more = row != NULL;
    return STORE_OK;
}

enum store_result store_search_notes(struct store *store, struct arena *arena, const char *user_id,
                                     const char *query, size_t limit, const atomic_bool *cancelled,
                                     struct note_page *page)
{
    *page = (struct note_page){.notes = arena_array(arena, limit, sizeof *page->notes)};
    struct search search = {
        .arena = arena, .user_id = user_id, .limit = limit, .cancelled = cancelled, .page = page};
    read_query(&search, shortened(slice_trim(slice_of(query))));
    return store_read_bulk(store, search_notes, &search);
}
