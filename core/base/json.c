#include "core/base/json.h"

#include "core/base/memory.h"

#include <stdlib.h>

char *json_text(struct arena *arena, const json_t *value, size_t flags)
{
    char *text = memory_check(json_dumps(value, flags));
    arena_defer(arena, free, text);
    return text;
}
