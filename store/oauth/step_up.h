/* Refused calls and tool lists, which the MCP host records and the consent page shows. */
#pragma once

#include "core/base/arena.h"
#include "store/store.h"

/* A call that the gate refused for want of scope. */
struct refusal {
    const char *user_id;
    const char *client_id;
    const char *service;
    const char *scope; /* what was missing */
    const char *what;  /* the tool's name, or else the method */
    int64_t at;        /* set by the store */
};

/* Queued. Keeps the latest for each user, client and service. */
void store_note_refusal_later(struct store *store, const struct refusal *refusal);

/* Reads the first three members and sets the rest. Waits for queued writes, as a write does. */
enum store_result store_find_refusal(struct store *store, struct arena *arena,
                                     struct refusal *refusal);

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
