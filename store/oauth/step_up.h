/* Tool lists, which the MCP host records and the consent page shows. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

struct tool_summary {
    const char *name;
    bool read_only;
};

struct tool_summaries {
    const struct tool_summary *items;
    size_t count;
};

/* Queued. A backend may tell each user something else; `user_id` is NULL for what holds for all. */
void store_record_tools_later(struct store *store, const char *service, const char *user_id,
                              struct tool_summaries tools);

/* The tools last recorded for this user or for everyone; none if the backend has not started. */
enum store_result store_find_tools(struct store *store, struct arena *arena, const char *service,
                                   const char *user_id, struct tool_summaries *tools);
