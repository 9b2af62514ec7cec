/* Unicode text, and lists of words. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"

/* Takes one character off `rest`. False, taking nothing, at the end or on invalid UTF-8. */
bool utf8_next(struct slice *rest, uint32_t *character);

/* Writes one to four bytes, and returns their number. */
size_t utf8_encode(char *out, uint32_t character);
void utf8_append(struct buffer *out, uint32_t character);

/* Valid UTF-8 with no NUL. */
bool text_is_valid(struct slice bytes);

/* Whether both are present and the same. Not for secrets. */
bool text_equal(const char *a, const char *b);

/* How many bytes at the start are ASCII from the space to the tilde. */
size_t text_printable_length(struct slice bytes);

/* Control, invisible and direction-changing characters, which let text pass for other text. */
bool text_character_is_hidden(uint32_t character);

/* Appends `bytes` with hidden characters and invalid UTF-8 spelled as escapes, for a terminal. */
void text_append_visible(struct buffer *out, struct slice bytes);

/* The same as a string, from at most `limit` bytes of `text`. NULL for NULL. */
char *text_visible(struct arena *arena, const char *text, size_t limit);

struct strings {
    const char *const *items;
    size_t count;
};

bool strings_contain(struct strings strings, const char *text);
bool strings_contain_all(struct strings strings, struct strings wanted);

/* The non-empty runs of `text` between spaces. None for NULL. */
struct strings strings_split(struct arena *arena, const char *text);

/* An item that is NULL counts as empty. */
char *strings_join(struct arena *arena, struct strings strings, const char *separator);
