/*
 * Reads JSON into structures by tables of settings. Values are spans of the file's own text, so
 * that an error can give its line and column. Private to this folder.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/base/text.h"
#include "core/json/scan.h"

struct reader {
    struct arena *arena; /* the policy's */
    const char *path;
    struct slice text; /* as saved */
    struct slice json; /* the same offsets, without comments */
    struct slice root; /* the outermost value in `json` */
    const struct log *log;
    struct error *error;
    struct strings secret_files; /* all that reader_load_secret() has read */
};

/* A member of an object, or an element of a member. */
struct item {
    const char *name;
    struct slice key;
    struct slice value;
};

typedef bool setting_reader(struct reader *reader, const struct item *item, void *target);

struct setting {
    const char *key;      /* NULL ends a table */
    setting_reader *read; /* NULL for a key that concerns only a client */
    size_t offset;        /* of the target, in the structure being filled */
};

/* Loads and checks the file, and returns its outermost value; absent on failure. */
struct slice reader_open(struct reader *reader);

/* config_text_load() for another file, which no sandbox may then be given. */
struct slice reader_load_secret(struct reader *reader, const char *path, struct error *error);

/* Sets "FILE:LINE:COLUMN: message" for the place where `at` starts, and returns false. */
bool reader_fail(struct reader *reader, struct slice at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void reader_warn(struct reader *reader, struct slice at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* "FILE:LINE:COLUMN" */
const char *reader_position(struct reader *reader, struct slice at);

/* The member of this name. The item has no name if there is none, or if it is null. */
struct item item_member(struct slice object, const char *name);

/* NULL if the table has no such key. */
const struct setting *setting_find(const struct setting *table, const char *key);

/* The members of an object, in order. A repeated key is an error: one would be silently lost. */
bool reader_members(struct reader *reader, const struct item *object, struct item **members,
                    size_t *count);

/* Fills `target`. `where` names the object in errors; with NULL, foreign keys only warn. */
bool reader_fill(struct reader *reader, const struct item *object, const struct setting *table,
                 void *target, const char *where);
bool reader_fill_member(struct reader *reader, const struct item *member,
                        const struct setting *table, void *target, const char *where);

/* A relative path is taken from the folder of the file, and "~/" from the home directory. */
const char *reader_resolve_path(struct reader *reader, const char *path);

/* Sets `index` to the place of the value among `choices`, which are separated by spaces. */
bool reader_choose(struct reader *reader, const struct item *item, const char *choices,
                   size_t *index);

/*
 * Saves the item to be read later. Only this reader treats null as absent, because in another
 * setting that could remove a limit.
 */
bool read_item(struct reader *reader, const struct item *item, void *target);     /* struct item */
bool read_boolean(struct reader *reader, const struct item *item, void *target);  /* bool */
bool read_count(struct reader *reader, const struct item *item, void *target);    /* int64_t >= 0 */
bool read_positive(struct reader *reader, const struct item *item, void *target); /* int64_t > 0 */
bool read_text(struct reader *reader, const struct item *item, void *target);     /* const char * */
bool read_path(struct reader *reader, const struct item *item, void *target);     /* const char * */
bool read_strings(struct reader *reader, const struct item *item,
                  void *target); /* struct strings */

/* read_strings(), where each string may hold several words with spaces between them. */
bool read_words(struct reader *reader, const struct item *item, struct strings *words);

/* Does nothing. Puts a key that other code reads in a table, so that a misspelling is caught. */
bool read_elsewhere(struct reader *reader, const struct item *item, void *target);

/* A list, or one value standing for a list of it, read element by element into a new array. */
bool read_list(struct reader *reader, const struct item *item, setting_reader *read_element,
               size_t element_size, void **elements, size_t *count);

/* read_list() into a struct strings. */
bool read_strings_with(struct reader *reader, const struct item *item, setting_reader *read_element,
                       struct strings *strings);
