/*
 * JSON as spans of the bytes that were sent, so that a relayed value arrives exactly as it left.
 * json_scan() is the only function here that takes unchecked bytes. Every other one takes a value
 * that it accepted, a part of one, or an absent slice, and no span has white space around it.
 */
#pragma once

#include "core/base/arena.h"

#define SCAN_DEPTH_MAX 256
#define JSON_DEPTH_CEILING 1024

enum span_type {
    SPAN_ABSENT,
    SPAN_NULL,
    SPAN_FALSE,
    SPAN_TRUE,
    SPAN_NUMBER,
    SPAN_STRING,
    SPAN_ARRAY,
    SPAN_OBJECT,
};

struct scan_error {
    const char *reason;
    size_t offset;
};

/* RFC 8259 in UTF-8. Returns the one value in `bytes`, or absent with `error` (if not NULL) set. */
struct slice json_scan(struct slice bytes, struct scan_error *error);

/* The same with another bound than SCAN_DEPTH_MAX, which is at most JSON_DEPTH_CEILING. */
struct slice json_scan_within(struct slice bytes, size_t depth_max, struct scan_error *error);

enum span_type span_type(struct slice value);

struct span_member {
    struct slice key; /* a string span, quotes included */
    struct slice value;
};

/*
 * Walks an object or an array: `struct slice rest = span_inside(value)`, then call the matching
 * function until it returns false. A value of another type has nothing inside: an array has no
 * members, and an object no elements.
 */
struct slice span_inside(struct slice value);
bool span_next_member(struct slice *rest, struct span_member *member);
bool span_next_element(struct slice *rest, struct slice *element);

/* The member's value, the last if it is repeated; absent if there is none or this is no object. */
struct slice span_get(struct slice object, const char *key);

/* Whether `value` is a string that decodes to `text`. */
bool span_is(struct slice value, const char *text);

/* span_is() for any of `names`, which is NULL-terminated or NULL. */
bool span_is_among(struct slice value, const char *const *names);

/* Decoded and NUL-terminated. NULL unless it is a string with no NUL and no lone surrogate. */
char *span_text(struct arena *arena, struct slice value);

/* As span_text(), but with NUL kept and U+FFFD for a lone surrogate. Absent unless a string. */
struct slice span_bytes(struct arena *arena, struct slice value);

/* False unless it is a number with no fraction or exponent that fits. */
bool span_integer(struct slice value, int64_t *integer);
