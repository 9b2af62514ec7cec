#include "store/mcp/notes.h"

#include "core/crypto/random.h"
#include "store/mcp/note_index.h"
#include "store/mcp/note_rows.h"

#include <string.h>

/* Bounds on one sweep, which holds up every other write while it runs. */
#define SWEEP_NOTES 200
#define SWEEP_BYTES (256 << 10)

struct note note_from_row(struct row *row, struct arena *arena)
{
    return (struct note){
        .title = row_text(row, 0, arena),
        .size = row_integer(row, 1),
        .revision = row_integer(row, 2),
        .updated_at = row_integer(row, 3) / 1000,
    };
}

struct reading {
    struct arena *arena;
    const char *user_id;
    const char *title;
    struct note *note;
};

static enum store_result read_note(struct database *database, void *context)
{
    const struct reading *reading = context;
    struct row *row = sql_first(database,
                                "SELECT " NOTE_COLUMNS
                                ", text FROM note_record WHERE user_id = ?1 AND title = ?2",
                                SQL_VALUES(sql_text(reading->user_id), sql_text(reading->title)));
    if (!row)
        return STORE_NOT_FOUND;
    *reading->note = note_from_row(row, reading->arena);
    reading->note->text = row_text(row, NOTE_COLUMN_COUNT, reading->arena);
    return STORE_OK;
}

enum store_result store_read_note(struct store *store, struct arena *arena, const char *user_id,
                                  const char *title, struct note *note)
{
    return store_read(store, read_note, &(struct reading){arena, user_id, title, note});
}

struct listing {
    struct arena *arena;
    const char *user_id;
    const char *after;
    const char *prefix;
    size_t limit;
    struct note_page *page;
};

static enum store_result list_notes(struct database *database, void *context)
{
    const struct listing *listing = context;
    struct note_page *page = listing->page;
    struct row *row =
        sql_first(database,
                  "SELECT " NOTE_COLUMNS " FROM note_record"
                  " WHERE user_id = ?1 AND title > ?2"
                  " AND lower(substr(title, 1, length(?3))) = lower(?3)"
                  " ORDER BY title LIMIT ?4",
                  SQL_VALUES(sql_text(listing->user_id), sql_text(listing->after),
                             sql_text(listing->prefix), sql_integer((int64_t)listing->limit + 1)));
    for (; row && page->count < listing->limit; row = sql_next(row))
        page->notes[page->count++] = note_from_row(row, listing->arena);
    page->more = row != NULL;
    return STORE_OK;
}

enum store_result store_list_notes(struct store *store, struct arena *arena, const char *user_id,
                                   const char *after, const char *prefix, size_t limit,
                                   struct note_page *page)
{
    *page = (struct note_page){.notes = arena_array(arena, limit, sizeof *page->notes)};
    return store_read(store, list_notes,
                      &(struct listing){arena, user_id, after, prefix, limit, page});
}

/* The index entry is deleted first, because FTS5 reads the record to find the words to remove. */
static void remove_note(struct database *database, int64_t id)
{
    sql_run(database, "DELETE FROM note_index WHERE rowid = ?1", SQL_VALUES(sql_integer(id)));
    sql_run(database, "DELETE FROM note_record WHERE id = ?1", SQL_VALUES(sql_integer(id)));
}

static int64_t find_note(struct database *database, const char *user_id, const char *title)
{
    return sql_scalar(database, "SELECT id FROM note_record WHERE user_id = ?1 AND title = ?2",
                      SQL_VALUES(sql_text(user_id), sql_text(title)));
}

struct writing {
    const char *user_id;
    const char *title;
    const char *text;
    int64_t notes_max;
    struct slice title_words;
    struct slice text_words;
    bool created;
};

static enum store_result write_note(struct database *database, void *context)
{
    struct writing *writing = context;
    const struct sql_value *user = SQL_VALUES(sql_text(writing->user_id));
    if (!sql_scalar(database, "SELECT 1 FROM user_record WHERE id = ?1", user))
        return STORE_NOT_FOUND;

    int64_t id = find_note(database, writing->user_id, writing->title);
    writing->created = id == 0;
    if (id)
        remove_note(database, id);
    else if (sql_scalar(database, "SELECT count(*) FROM note_record WHERE user_id = ?1", user) >=
             writing->notes_max)
        return STORE_CONFLICT;

    id = sql_scalar(database,
                    "INSERT INTO note_record (user_id, title, revision, updated_at_ms, size, text)"
                    " VALUES (?1, ?2, ?6, ?3, ?4, ?5) RETURNING id",
                    SQL_VALUES(sql_text(writing->user_id), sql_text(writing->title),
                               sql_integer(sql_now_ms(database)),
                               sql_integer((int64_t)strlen(writing->text)), sql_text(writing->text),
                               sql_integer(random_serial())));
    sql_index_note(database, id, writing->title_words, writing->text_words);
    return STORE_OK;
}

enum store_result store_write_note(struct store *store, const char *user_id, const char *title,
                                   const char *text, int64_t notes_max, bool *created)
{
    struct arena arena = {0};
    struct writing writing = {
        .user_id = user_id, .title = title, .text = text, .notes_max = notes_max};
    if (store_is_remote(store)) {
        writing.title_words = note_words(&arena, slice_of(title));
        writing.text_words = note_words(&arena, slice_of(text));
    }
    enum store_result result = store_write_bulk(store, write_note, &writing);
    *created = writing.created;
    arena_free(&arena);
    return result;
}

struct deletion {
    const char *user_id;
    const char *title;
    int64_t revision;
};

static enum store_result delete_note(struct database *database, void *context)
{
    const struct deletion *deletion = context;
    int64_t id = find_note(database, deletion->user_id, deletion->title);
    if (!id)
        return STORE_NOT_FOUND;
    if (!sql_scalar(database, "SELECT ?2 IN (0, revision) FROM note_record WHERE id = ?1",
                    SQL_VALUES(sql_integer(id), sql_integer(deletion->revision))))
        return STORE_CONFLICT;
    remove_note(database, id);
    return STORE_OK;
}

enum store_result store_delete_note(struct store *store, const char *user_id, const char *title,
                                    int64_t revision)
{
    return store_write_bulk(store, delete_note, &(struct deletion){user_id, title, revision});
}

static enum store_result find_abandoned(struct database *database, void *context)
{
    (void)context;
    return sql_scalar(database, "SELECT 1 FROM abandoned_notebook LIMIT 1", NULL) ? STORE_OK
                                                                                  : STORE_NOT_FOUND;
}

static enum store_result sweep_notes(struct database *database, void *context)
{
    (void)context;
    int64_t bytes = 0;
    for (int count = 0; count < SWEEP_NOTES && bytes < SWEEP_BYTES; count++) {
        struct row *row = sql_first(database,
                                    "SELECT id, size FROM abandoned_notebook a"
                                    " CROSS JOIN note_record n WHERE n.user_id = a.user_id LIMIT 1",
                                    NULL);
        if (!row) {
            sql_run(database, "DELETE FROM abandoned_notebook", NULL);
            return STORE_NOT_FOUND;
        }
        bytes += row_integer(row, 1);
        remove_note(database, row_integer(row, 0));
    }
    return STORE_OK;
}

enum store_result store_sweep_notes(struct store *store)
{
    enum store_result result = store_read(store, find_abandoned, NULL);
    return result == STORE_OK ? store_write_bulk(store, sweep_notes, NULL) : result;
}
