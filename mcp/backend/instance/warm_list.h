/*
 * The tools that a child listed for no user. A client gives a server little time before its first
 * turn, so this list answers tools/list while the caller's own child is still starting.
 *
 * It never comes from a user's child, and never decides whether a call is allowed. Each user's
 * first list is compared with it. Once one differs, it is not used again, and a client that was
 * given it is told that the list has changed.
 */
#pragma once

#include "core/crypto/digest.h"
#include "mcp/backend/instance/eras.h"

struct warm_lists {
    struct buffer results[ERA_COUNT]; /* of tools/list, as one page; empty if there is none */
    struct digest digests[ERA_COUNT];
    bool vary;
    bool hold_with_apps; /* a child that was told of MCP Apps has listed the same */
};

/* Whether they can stand for the list of a child that is, or is not, told of MCP Apps. */
bool warm_lists_hold_for(const struct warm_lists *lists, bool has_apps);

struct digest warm_list_digest(const struct catalogue *catalogue);

/* When a listing ends, before it is marked as done. `in_order` has its tools as they came. */
void warm_list_take(struct instance *instance, const struct catalogue_tool *in_order);

/* Answers the requests that take such a list, once they have waited long enough. */
void warm_list_answer_due(struct instance *instance);

void warm_lists_free(struct warm_lists *lists);
