/* Keeps keyring_sign_at_once() abreast of rotations, where the keys are in a remote database. */
#pragma once

#include "mcp/environment.h"

struct key_watcher {
    const struct mcp_environment *environment; /* NULL unless it was started */
    uv_timer_t timer;
    struct job job;
};

void key_watcher_start(struct key_watcher *watcher, const struct mcp_environment *environment);

/* Call this after workers_stop(), and run the loop before `watcher` goes. */
void key_watcher_close(struct key_watcher *watcher);
