/*
 * Each user's notebook. Every operation is given one user, and nothing in its result, the order
 * included, depends on the notes of another. Titles and texts are valid UTF-8 with no NUL.
 */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

#include <stdatomic.h>

struct note {
    const char *title;
    const char *text; /* whole from a read, an excerpt from a search, NULL in a list */
    int64_t size;     /* of the whole text, in bytes */
    int64_t revision; /* positive, and different after every write */
    int64_t updated_at;
};

struct note_page {
    struct note *notes;
    size_t count;
    bool more;
};

enum store_result store_read_note(struct store *store, struct arena *arena, const char *user_id,
                                  const char *title, struct note *note);

/*
 * In the order of their titles' bytes: those after `after` that start with `prefix`, in any
 * case.
 */
enum store_result store_list_notes(struct store *store, struct arena *arena, const char *user_id,
                                   const char *after, const char *prefix, size_t limit,
                                   struct note_page *page);

/*
 * The notes that hold every word of `query`, which is plain text with no syntax. Those with the
 * words in their title come first, then the latest. A query with no word finds every note.
 * The search soon fails once another thread sets `cancelled`.
 */
enum store_result store_search_notes(struct store *store, struct arena *arena, const char *user_id,
                                     const char *query, size_t limit, const atomic_bool *cancelled,
                                     struct note_page *page);

/*
 * Creates or replaces. STORE_CONFLICT if a new note would be one more than `notes_max`, and
 * STORE_NOT_FOUND if the user has been removed.
 */
enum store_result store_write_note(struct store *store, const char *user_id, const char *title,
                                   const char *text, int64_t notes_max, bool *created);

/* STORE_CONFLICT unless `revision` is 0 or still the note's. */
enum store_result store_delete_note(struct store *store, const char *user_id, const char *title,
                                    int64_t revision);

/* Deletes one bounded batch of removed users' notes. STORE_NOT_FOUND once none is left. */
enum store_result store_sweep_notes(struct store *store);
