#include "mcp/backend/base/uri_set.h"

#include <stdlib.h>
#include <string.h>

bool uri_set_has(const struct uri_set *set, const char *uri)
{
    return map_get(&set->index, slice_of(uri)) != NULL;
}

bool uri_set_add(struct uri_set *set, const char *uri)
{
    struct slice key = slice_of(uri);
    struct uri_entry *entry = map_get(&set->index, key);
    if (!entry) {
        entry = memory_new(sizeof(*entry) + key.length + 1);
        memcpy(entry->uri, key.data, key.length);
        list_append(&set->entries, &entry->link);
        map_put(&set->index, key, entry);
    }
    return ++entry->count == 1;
}

bool uri_set_remove(struct uri_set *set, const char *uri)
{
    struct uri_entry *entry = map_get(&set->index, slice_of(uri));
    if (!entry || --entry->count > 0)
        return false;
    map_remove(&set->index, slice_of(uri));
    list_remove(&entry->link);
    free(entry);
    return true;
}

bool uri_set_covers(const struct uri_set *set, const char *uri)
{
    LIST_EACH (link, &set->entries) {
        const char *whole = CONTAINER_OF(link, struct uri_entry, link)->uri;
        size_t length = strlen(whole);
        if (length > 0 && strncmp(uri, whole, length) == 0 &&
            (whole[length - 1] == '/' || strchr("/#?", uri[length])))
            return true;
    }
    return false;
}

void uri_set_free(struct uri_set *set)
{
    for (struct link *link; (link = list_shift(&set->entries));)
        free(CONTAINER_OF(link, struct uri_entry, link));
    map_free(&set->index);
}
