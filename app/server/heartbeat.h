/* Keeps a replica on the roster (store/replicas/roster.h). With SQLite it does nothing. */
#pragma once

#include "app/config/config.h"
#include "mcp/environment.h"
#include "store/replicas/roster.h"

struct heartbeat {
    const struct mcp_environment *environment;
    const struct config *config; /* the server's, which a reload replaces */
    uv_timer_t timer;
    bool is_recorded; /* the server has recorded its services since the last report */
    char database[256];
    size_t replica_count; /* 0 if the last report failed */

    struct job job; /* while it runs, the worker owns this and the members below */
    struct arena arena;
    struct replica replica;
    const struct policy *job_policy;
    bool job_is_recorded;
    bool job_succeeded;
    struct arena job_arena;
    struct roster roster;
};

/* The caller has set `environment` and `config`. */
void heartbeat_open(struct heartbeat *heartbeat);

/* After each configuration comes into force, and its services are recorded or queued. */
void heartbeat_report(struct heartbeat *heartbeat);

/* Once the workers have stopped. Takes the replica off the roster. */
void heartbeat_close(struct heartbeat *heartbeat);
