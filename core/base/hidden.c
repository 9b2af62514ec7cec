#include "core/base/hidden.h"

#include "core/base/encoding.h"
#include "core/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define PIECE_BYTES sizeof(uint64_t)
#define BASE64_GROUP 3

static uint64_t piece_at(const char *bytes)
{
    uint64_t piece;
    memcpy(&piece, bytes, sizeof piece);
    return piece;
}

static int compare_pieces(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* Each form ends with a NUL, which no piece of them may span. */
static void append_forms(struct buffer *forms, const char *secret)
{
    struct slice bytes = slice_of(secret);
    buffer_append(forms, (struct slice){secret, bytes.length + 1});
    percent_encode(forms, bytes);
    buffer_append_byte(forms, '\0');
    /* As a part of longer text, such as "user:password", it may begin anywhere in a group. */
    for (size_t skipped = 0; skipped < BASE64_GROUP; skipped++) {
        base64_encode(forms, slice_after(bytes, skipped));
        buffer_append_byte(forms, '\0');
    }
    json_t *string = json_string(secret);
    char *quoted = string ? memory_check(json_dumps(string, JSON_ENCODE_ANY)) : NULL;
    if (quoted)
        buffer_append(forms, (struct slice){quoted + 1, strlen(quoted) - 2});
    buffer_append_byte(forms, '\0');
    free(quoted);
    json_decref(string);
}

struct hidden hidden_new(struct arena *arena, struct strings secrets)
{
    struct buffer forms = {0};
    for (size_t i = 0; i < secrets.count; i++)
        append_forms(&forms, secrets.items[i]);
    uint64_t *pieces = arena_array(arena, forms.length + 1, sizeof *pieces);
    size_t count = 0;
    for (size_t i = 0; i + PIECE_BYTES <= forms.length; i++)
        if (!memchr(forms.data + i, '\0', PIECE_BYTES))
            pieces[count++] = piece_at(forms.data + i);
    buffer_wipe(&forms);
    qsort(pieces, count, sizeof *pieces, compare_pieces);
    return (struct hidden){secrets, pieces, count};
}

/* How many bytes at the start of `rest` are a piece of a secret, or the whole of a short one. */
static size_t secret_bytes_at(const struct hidden *hidden, struct slice rest)
{
    if (rest.length >= PIECE_BYTES && bsearch(&(uint64_t){piece_at(rest.data)}, hidden->pieces,
                                              hidden->piece_count, PIECE_BYTES, compare_pieces))
        return PIECE_BYTES;
    size_t longest = 0;
    for (size_t i = 0; i < hidden->secrets.count; i++) {
        const char *secret = hidden->secrets.items[i];
        size_t length = strnlen(secret, PIECE_BYTES);
        if (length < PIECE_BYTES && length > longest && slice_starts_with(rest, secret))
            longest = length;
    }
    return longest;
}

struct slice hidden_apply(const struct hidden *hidden, struct arena *arena, struct slice text)
{
    if (!hidden->secrets.count)
        return text;
    struct buffer shown = {0};
    size_t hidden_until = 0;
    bool was_hidden = false;
    for (size_t i = 0; i < text.length; i++) {
        size_t end = i + secret_bytes_at(hidden, slice_after(text, i));
        hidden_until = end > hidden_until ? end : hidden_until;
        if (i >= hidden_until)
            buffer_append_byte(&shown, text.data[i]);
        else if (!was_hidden)
            buffer_append_text(&shown, HIDDEN_MARK);
        was_hidden = i < hidden_until;
    }
    text = arena_slice(arena, buffer_slice(&shown));
    buffer_free(&shown);
    return text;
}
