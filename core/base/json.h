/* Shorthands for jansson's values. */
#pragma once

#include "core/base/arena.h"

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

/* The member's value if it is a string; NULL otherwise, or if `object` is NULL or no object. */
static inline const char *json_member_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* False too if `array` is NULL or no array. */
static inline bool json_array_has_text(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *element = json_string_value(json_array_get(array, i));
        if (element && strcmp(element, text) == 0)
            return true;
    }
    return false;
}

/* json_dumps(), for a text that the arena owns. */
char *json_text(struct arena *arena, const json_t *value, size_t flags);
