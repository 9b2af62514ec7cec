#include "web/form.h"

#include "core/base/encoding.h"

#include <string.h>

#define FIELDS_MAX 256

static const char *decode(struct arena *arena, struct slice encoded, const char **text)
{
    struct buffer decoded = {0};
    const char *problem = NULL;
    if (!percent_decode(&decoded, encoded, true))
        problem = "a parameter has a malformed percent escape";
    else if (!text_is_valid(buffer_slice(&decoded)))
        problem = "a parameter holds NUL or is not valid UTF-8";
    *text = arena_text(arena, buffer_slice(&decoded));
    buffer_wipe(&decoded);
    return problem;
}

const char *form_parse(struct arena *arena, struct slice text, struct form *form)
{
    struct form_field fields[FIELDS_MAX];
    size_t count = 0;
    struct slice value;
    struct slice name;
    *form = (struct form){0};
    while (slice_next(&text, '&', &value) && slice_next(&value, '=', &name)) {
        if (!value.length)
            continue;
        if (count == FIELDS_MAX)
            return "there are too many parameters";
        struct form_field *field = &fields[count++];
        const char *problem = decode(arena, name, &field->name);
        if (problem || (problem = decode(arena, value, &field->value)))
            return problem;
    }
    form->fields =
        memcpy(arena_array(arena, count, sizeof *fields), fields, count * sizeof *fields);
    form->count = count;
    return NULL;
}

static size_t count_named(const struct form *form, const char *name, const char **last)
{
    size_t count = 0;
    for (size_t i = 0; i < form->count; i++) {
        if (text_equal(form->fields[i].name, name)) {
            *last = form->fields[i].value;
            count++;
        }
    }
    return count;
}

const char *form_value(const struct form *form, const char *name)
{
    const char *value = NULL;
    return count_named(form, name, &value) == 1 ? value : NULL;
}

const char *form_text(const struct form *form, const char *name)
{
    const char *value = form_value(form, name);
    return value ? value : "";
}

const char *form_repeated(const struct form *form, const char *const *repeatable)
{
    struct strings exempt = {repeatable, 0};
    while (repeatable && repeatable[exempt.count])
        exempt.count++;
    for (size_t i = 0; i < form->count; i++) {
        const char *name = form->fields[i].name;
        if (!strings_contain(exempt, name) && !form_value(form, name))
            return name;
    }
    return NULL;
}

struct strings form_values(struct arena *arena, const struct form *form, const char *name)
{
    const char **values = arena_array(arena, form->count, sizeof *values);
    size_t count = 0;
    for (size_t i = 0; i < form->count; i++)
        if (text_equal(form->fields[i].name, name))
            values[count++] = form->fields[i].value;
    return (struct strings){values, count};
}

void form_append_to_url(struct buffer *url, const char *name, const char *value)
{
    if (!value)
        return;
    struct slice so_far = buffer_slice(url);
    if (!slice_contains(so_far, '?'))
        buffer_append_byte(url, '?');
    else if (!slice_ends_with(so_far, "?") && !slice_ends_with(so_far, "&"))
        buffer_append_byte(url, '&');
    percent_encode(url, slice_of(name));
    buffer_append_byte(url, '=');
    percent_encode(url, slice_of(value));
}

const char *form_url(struct arena *arena, const char *url, const char *name, const char *value)
{
    struct buffer longer = {0};
    buffer_append_text(&longer, url);
    form_append_to_url(&longer, name, value);
    const char *text = arena_text(arena, buffer_slice(&longer));
    buffer_free(&longer);
    return text;
}
