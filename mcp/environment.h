/* What every part of the MCP host is given. All of mcp/ runs on the event loop and never blocks. */
#pragma once

#include "core/crypto/keyring.h"
#include "core/crypto/seal.h"
#include "mcp/budget.h"
#include "store/store.h"
#include "web/workers.h"

struct mcp_environment {
    uv_loop_t *loop;
    struct workers *workers;
    struct budget *budget;
    struct store *store;
    struct row_cache *row_cache; /* see rows/reading.h; without one, every read blocks */
    const struct sealer *sealer;
    struct keyring *keyring;
    const struct clock *clock;
    const struct log *log;
    const char *data_directory;
    bool lacks_pages;       /* in `postern stdio` */
    const char *served_url; /* then, with a remote store: the public URL at its start, or NULL */
};
