/*
 * The keeper's three steps to confine its server. Any failure must end the launch. What they take
 * is never given back, since it lasts as long as the keeper.
 */
#pragma once

#include "mcp/backend/sandbox/grants.h"

struct sandbox {
    struct arena arena;
    struct sandbox_request request;
    struct sandbox_grants grants;
    int abi;
    int handover[2]; /* brings the filter's listener from the server to the keeper */
};

/* Before the fork, as the server's account: decides the grants, makes the home, and enters `cwd`.
 */
bool sandbox_prepare(struct sandbox *sandbox, struct error *error);

/* In the server's process, just before it executes the command. */
bool sandbox_enter(struct sandbox *sandbox, struct error *error);

/* In the keeper, after the fork. Also true if the server has already failed, and said why. */
bool sandbox_supervise(struct sandbox *sandbox, int server);
