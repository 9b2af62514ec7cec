/* Fetches an instance's tools, page by page, and keeps track of whether that list is current. */
#pragma once

#include "mcp/backend/instance/pending.h"

struct listing {
    struct arena arena; /* of the catalogue's tools */
    uint64_t listed_at;
    bool current; /* no change has been announced since */

    struct pending request;
    struct arena next_arena;
    struct buffer next_tools; /* of struct catalogue_tool */
    size_t bytes;
    unsigned pages;
    struct slice first_cursor; /* that the first page gave; in `next_arena` */
    bool after_empty_cursor;   /* the page under way was asked for with "" */
    unsigned restarts;
    bool changed_meanwhile; /* a change was announced while the pages were being fetched */
};

bool listing_is_fresh(const struct instance *instance);
void listing_invalidate(struct instance *instance);

/* Lists the tools, unless that is under way, and then answers the look-ups. */
void listing_refresh(struct instance *instance);

void listing_abandon(struct instance *instance);
void listing_free(struct instance *instance);
