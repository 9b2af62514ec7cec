#include "mcp/backend/channel/header_list.h"

#include <string.h>

bool header_can_hold(const char *text)
{
    for (; *text; text++) {
        if (((unsigned char)*text < ' ' && *text != '\t') || *text == 0x7f)
            return false;
    }
    return true;
}

static void add_line(struct header_list *list, const char *name, const char *separator,
                     const char *value)
{
    struct curl_slist *line = arena_new(&list->arena, sizeof(*line));
    line->data = arena_new(&list->arena, strlen(name) + strlen(separator) + strlen(value) + 1);
    stpcpy(stpcpy(stpcpy(line->data, name), separator), value);
    *(list->last ? &list->last->next : &list->first) = line;
    list->last = line;
}

/* libcurl sends "Name;" as an empty header, and takes "Name:" as an order to leave it out. */
void header_list_add(struct header_list *list, const char *name, const char *value)
{
    if (value && header_can_hold(value))
        add_line(list, name, *value ? ": " : ";", value);
}

void header_list_omit(struct header_list *list, const char *name)
{
    add_line(list, name, ":", "");
}

struct header_list header_list_copy(const struct header_list *list)
{
    struct header_list copy = {0};
    for (const struct curl_slist *line = list->first; line; line = line->next)
        add_line(&copy, line->data, "", "");
    return copy;
}

void header_list_free(struct header_list *list)
{
    arena_free(&list->arena);
    *list = (struct header_list){0};
}
