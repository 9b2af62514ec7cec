/*
 * The tools that children have listed, kept after they have gone, so that a bundle can list a
 * member and start no child. Such a list never decides whether a call is allowed.
 *
 * What a user's child listed is for that user alone. The warm-up's list serves the others, on the
 * terms of warm_list.h. A client is told when its child lists something else.
 */
#pragma once

#include "core/base/map.h"
#include "mcp/call.h"

struct instance;
struct pool;

struct known_tools {
    struct map by_holder;
    struct list lists; /* each different from the others */
};

/* When a listing ends, before warm_list_take(). */
void known_tools_take(struct instance *instance);

/* Sets the tools of `catalogue`, if they are known for this caller. */
bool known_tools_find(struct pool *pool, const struct caller *caller, struct catalogue *catalogue);

void known_tools_free(struct known_tools *known);
