/*
 * One service for local clients, a message a line, with no OAuth: whoever can reach the descriptor
 * acts as one user, with every scope that the policy allows that user.
 */
#pragma once

#include "mcp/backend/backends.h"

struct mcp_local;

/* The first two outlive the result. NULL if the user may not use the service. */
struct mcp_local *mcp_local_new(const struct mcp_environment *environment,
                                struct backends *backends, const struct policy *policy,
                                const struct service *service, const char *user_id,
                                struct error *error);

/* Each takes over a Unix socket: a connected one, or a listening one for any number of clients. */
void mcp_local_serve(struct mcp_local *local, int descriptor);
void mcp_local_listen(struct mcp_local *local, int socket);

/* Answers and cancellations still get in, since open calls need them to end. */
void mcp_local_refuse_new_calls(struct mcp_local *local);

/* A call is open until its answer has been written. An idle stream is not a call. */
bool mcp_local_has_open_calls(const struct mcp_local *local);

/* Stops listening, and ends every connection within a second. */
void mcp_local_stop(struct mcp_local *local);

/* False once it neither listens nor has a connection. */
bool mcp_local_is_serving(const struct mcp_local *local);

/* When it is not serving. The memory goes when the loop next runs. */
void mcp_local_free(struct mcp_local *local);
