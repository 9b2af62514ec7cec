/*
 * A sandboxed service with ${user} has no warm-up, so each user's home would start empty. If its
 * command is one that downloads the server, it is run once for nobody to fill the warm-up's home.
 * That child gets no path that holds ${user}, and nothing that it says is used.
 */
#pragma once

#include "mcp/backend/base/backend.h"
#include "mcp/backend/channel/channel.h"

struct download {
    struct channel *channel; /* NULL once it is over */
    uint64_t deadline;
};

/* Does nothing for a backend that needs no download. */
void download_start(struct download *download, struct backend *backend);

/* Ends it after startSeconds. Returns whether it still runs. */
bool download_tick(struct download *download, struct backend *backend);
void download_stop(struct download *download);
