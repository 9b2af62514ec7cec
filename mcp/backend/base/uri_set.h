/* Resource URIs, each with a count of how often it was added. Zeroed is empty. */
#pragma once

#include "core/base/list.h"
#include "core/base/map.h"

struct uri_entry {
    struct link link;
    size_t count;
    char uri[];
};

struct uri_set {
    struct list entries;
    struct map index;
};

bool uri_set_has(const struct uri_set *set, const char *uri);

/* Each returns whether that changed which URIs the set has. */
bool uri_set_add(struct uri_set *set, const char *uri);
bool uri_set_remove(struct uri_set *set, const char *uri);

/* Whether the set has `uri` or a resource that it is a part of, for which an update counts too. */
bool uri_set_covers(const struct uri_set *set, const char *uri);

void uri_set_free(struct uri_set *set);
