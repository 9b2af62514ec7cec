/* What `serve` and `stdio` share: the event loop, the database, the keys and the backends. */
#pragma once

#include "app/server/periodic_job.h"
#include "mcp/backend/backends.h"

struct runtime {
    uv_loop_t loop;
    struct sealer *sealer;
    struct mcp_environment environment;
    struct backends *backends;
    struct periodic_job key_refresh; /* with a remote database only */
    bool stopped;
};

/* `database` is NULL for SQLite. NULL on failure. The clock and the log outlive the runtime. */
struct runtime *runtime_open(const char *data_directory, const char *database,
                             const struct clock *clock, const struct log *log, struct error *error);

/* Ends the backends and waits for the workers. Nothing new is started afterwards. */
void runtime_stop(struct runtime *runtime);

/* After runtime_stop(), once the caller has closed its own handles. Waits for the children. */
void runtime_close(struct runtime *runtime);
