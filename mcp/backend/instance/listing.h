/* Fetches an instance's tools, page by page, and keeps track of whether that list is current. */
#pragma once

#include "core/base/map.h"
#include "core/crypto/digest.h"
#include "mcp/backend/instance/pending.h"

struct listing {
    struct arena arena; /* of the catalogue's tools */
    uint64_t listed_at;
    bool current;             /* no change has been announced since */
    struct map pages;         /* that the catalogue's tools came in, by their digests */
    struct digest first_page; /* the tools of the latest first page, ours or a client's */

    struct pending request;
    struct arena next_arena;
    struct buffer next_tools; /* of struct catalogue_tool */
    size_t bytes;
    struct map next_pages;
    struct map cursors; /* that were followed, and so one for each page after the first */
    unsigned restarts;
    bool changed_meanwhile; /* a change was announced while the pages were being fetched */
};

bool listing_is_fresh(const struct instance *instance);
void listing_invalidate(struct instance *instance);

/* Lists the tools, unless that is under way, and then answers the look-ups. */
void listing_refresh(struct instance *instance);

/*
 * Looks at a page that a client fetched, with `cursor` or none. Unless the catalogue came from such
 * a page, its list is no longer current. False if the server started over rather than go on.
 */
bool listing_check_page(struct instance *instance, struct slice cursor, struct slice result);

void listing_abandon(struct instance *instance);
void listing_free(struct instance *instance);
