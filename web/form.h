/* application/x-www-form-urlencoded, in a query or a body. Names are case-sensitive. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/text.h"

struct form_field {
    const char *name;
    const char *value;
};

struct form {
    const struct form_field *fields;
    size_t count;
};

/*
 * Returns NULL, or what is wrong: a malformed escape, NUL, invalid UTF-8 or too many fields.
 * A field with an empty value is dropped, as RFC 6749 §3.1 asks.
 */
const char *form_parse(struct arena *arena, struct slice text, struct form *form);

/* The first name that is repeated and not among `repeatable` (NULL-terminated, or NULL). */
const char *form_repeated(const struct form *form, const char *const *repeatable);

/* NULL if the field is missing or repeated, so that no two readers can disagree on it. */
const char *form_value(const struct form *form, const char *name);
/* form_value(), with "" in place of NULL. */
const char *form_text(const struct form *form, const char *name);

struct strings form_values(struct arena *arena, const struct form *form, const char *name);

/* Adds a parameter to the query of the URL in `url`. Does nothing for a NULL value. */
void form_append_to_url(struct buffer *url, const char *name, const char *value);

/* The same as a new string. */
const char *form_url(struct arena *arena, const char *url, const char *name, const char *value);
