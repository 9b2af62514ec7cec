#include "core/base/buffer.h"

#include "core/base/memory.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 256

/*
 * Up to this size a buffer may be a form or a reply with a secret, and leaves no copy as it
 * grows.
 */
#define WIPED_CAPACITY_MAX 4096

/* Out of line, so that what remains of an append is small enough to be inlined. */
__attribute__((noinline)) static void grow(struct buffer *buffer, size_t needed)
{
    size_t doubled = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    /* The slack lets a short ending follow one large append without another move. */
    size_t capacity = needed <= doubled ? doubled : needed + FIRST_CAPACITY;
    char *old = buffer->data;
    if (old && buffer->capacity <= WIPED_CAPACITY_MAX) {
        buffer->data = memcpy(memory_resize(NULL, capacity), old, buffer->capacity);
        explicit_bzero(old, buffer->capacity);
        free(old);
    } else {
        buffer->data = memory_resize(old, capacity);
    }
    buffer->capacity = capacity;
    buffer->data[buffer->length] = '\0';
}

char *buffer_reserve(struct buffer *buffer, size_t count)
{
    size_t limit = buffer->limit ? buffer->limit : SIZE_MAX / 4;
    if (buffer->overflowed || buffer->length > limit || count > limit - buffer->length) {
        buffer->overflowed = true;
        return NULL;
    }
    if (buffer->length + count >= buffer->capacity)
        grow(buffer, buffer->length + count + 1);
    return buffer->data + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t count)
{
    assert(count < buffer->capacity - buffer->length);
    buffer->length += count;
    buffer->data[buffer->length] = '\0';
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    assert(!bytes.length || (uintptr_t)bytes.data - (uintptr_t)buffer->data >= buffer->capacity);
    char *room = bytes.length ? buffer_reserve(buffer, bytes.length) : NULL;
    if (!room)
        return;
    memcpy(room, bytes.data, bytes.length);
    buffer_commit(buffer, bytes.length);
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, slice_of(text));
}

void buffer_append_byte(struct buffer *buffer, char byte)
{
    char *room = buffer_reserve(buffer, 1);
    if (!room)
        return;
    *room = byte;
    buffer_commit(buffer, 1);
}

void buffer_append_integer(struct buffer *buffer, int64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        digits[--start] = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    if (value < 0)
        digits[--start] = '-';
    buffer_append(buffer, (struct slice){digits + start, sizeof digits - start});
}

struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer_text(buffer), buffer->length};
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    if (!buffer->data || !count)
        return;
    struct slice kept = slice_after(buffer_slice(buffer), count);
    memmove(buffer->data, kept.data, kept.length);
    buffer->length = 0;
    buffer_commit(buffer, kept.length);
}

void buffer_clear(struct buffer *buffer)
{
    buffer_drop_front(buffer, buffer->length);
    buffer->overflowed = false;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer_take(buffer).data);
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

struct buffer buffer_take(struct buffer *buffer)
{
    struct buffer taken = *buffer;
    *buffer = (struct buffer){.limit = taken.limit};
    return taken;
}
