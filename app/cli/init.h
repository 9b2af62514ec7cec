/*
 * Being process 1, as in a container. The kernel gives that process every orphan to reap, and drops
 * each signal for which it has no handler. libuv must reap its own children, so the command does
 * not do both jobs: it runs as a child, and process 1 only reaps and passes signals on.
 */
#pragma once

/* Returns in the child, or at once if this is not process 1. Process 1 exits as the child does. */
void init_fork_if_first(void);
