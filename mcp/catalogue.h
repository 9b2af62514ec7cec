/* What a backend says about itself: its identity, its capabilities and its tools. */
#pragma once

#include "core/base/arena.h"
#include "core/policy/service.h"
#include "mcp/message.h"
#include "mcp/protocol.h"

/* The one tool of an unconnected catalogue. */
#define CONNECT_TOOL "connect"
#define CONNECT_TOOL_DEFINITION                                                                    \
    "{\"name\":\"" CONNECT_TOOL "\",\"title\":\"Connect your account\",\"description\":\"This "    \
    "service needs the user's own account. Returns a link for the user to open in a browser. The " \
    "service's tools appear once they have connected there.\",\"inputSchema\":{\"type\":"          \
    "\"object\",\"properties\":{}},\"annotations\":{\"readOnlyHint\":true}}"

struct catalogue_tool {
    const char *name;
    bool read_only; /* the backend said so, and in a way that has only one reading */
    struct slice definition;
};

struct catalogue {
    enum era era;              /* the backend's */
    struct slice server_info;  /* an object */
    struct slice capabilities; /* an object, in the backend's era */
    struct slice instructions; /* a string, or absent */
    const struct catalogue_tool *tools;
    size_t tool_count;
    void *source;     /* for the backend: the instance that described itself, or NULL */
    bool unconnected; /* postern's own, for a user who has yet to connect */
    const struct member_route *routes; /* of a bundle: one for each message of the look-up */
};

/* Where a bundle sends one request. Without `member` and `outcome`, the bundle itself serves it. */
struct member_route {
    const struct service *member;
    const char *name;           /* of the tool or prompt, as the member knows it; or NULL */
    struct catalogue catalogue; /* the member's, with no tool but the one that is called */
    struct outcome outcome;     /* if it has a result or an error, that is the answer */
};

/* Reads one element of a tools/list result, which it borrows. `name` is NULL if it has none. */
struct catalogue_tool catalogue_read_tool(struct arena *arena, struct slice definition);

/*
 * Sorts `tools`, which the catalogue then borrows. A name that is listed twice is not read-only.
 * Neither is any tool if the backend announced a change while it was listing them.
 */
void catalogue_set_tools(struct catalogue *catalogue, struct catalogue_tool *tools, size_t count,
                         bool changed_meanwhile);

/* NULL if the backend lists no such tool. */
const struct catalogue_tool *catalogue_find_tool(const struct catalogue *catalogue,
                                                 const char *name);

/* Whether the backend declares `capability`, with `flag` true unless that is NULL. */
bool catalogue_declares(const struct catalogue *catalogue, const char *capability,
                        const char *flag);
