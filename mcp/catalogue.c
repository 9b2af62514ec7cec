#include "mcp/catalogue.h"

#include "mcp/keys.h"

#include <stdlib.h>
#include <string.h>

struct catalogue_tool catalogue_read_tool(struct arena *arena, struct slice definition)
{
    static const char *const tool_keys[] = {"name", "annotations", NULL};
    static const char *const hint_keys[] = {"readOnlyHint", NULL};
    struct arena scratch = {0};
    struct slice members[2];
    struct slice hint;
    bool unambiguous = !keys_read(&scratch, definition, tool_keys, members);
    unambiguous &= !keys_read(&scratch, members[1], hint_keys, &hint);
    arena_free(&scratch);
    return (struct catalogue_tool){
        .name = span_text(arena, members[0]),
        .read_only = unambiguous && span_type(hint) == SPAN_TRUE,
        .definition = definition,
    };
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct catalogue_tool *)a)->name,
                  ((const struct catalogue_tool *)b)->name);
}

void catalogue_set_tools(struct catalogue *catalogue, struct catalogue_tool *tools, size_t count,
                         bool changed_meanwhile)
{
    qsort(tools, count, sizeof(*tools), compare_names);
    for (size_t i = 0; i < count; i++) {
        bool repeated = (i > 0 && compare_names(&tools[i - 1], &tools[i]) == 0) ||
                        (i + 1 < count && compare_names(&tools[i], &tools[i + 1]) == 0);
        tools[i].read_only &= !repeated && !changed_meanwhile;
    }
    catalogue->tools = tools;
    catalogue->tool_count = count;
}

const struct catalogue_tool *catalogue_find_tool(const struct catalogue *catalogue,
                                                 const char *name)
{
    for (size_t i = 0; i < catalogue->tool_count; i++) {
        if (strcmp(catalogue->tools[i].name, name) == 0)
            return &catalogue->tools[i];
    }
    return NULL;
}

bool catalogue_declares(const struct catalogue *catalogue, const char *capability, const char *flag)
{
    struct slice declared = span_get(catalogue->capabilities, capability);
    return flag ? span_type(span_get(declared, flag)) == SPAN_TRUE
                : span_type(declared) == SPAN_OBJECT;
}
