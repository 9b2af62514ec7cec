/* The MCP host over HTTP: the gate, and Streamable HTTP of both eras in front of the backends. */
#pragma once

#include "mcp/backend/backends.h"
#include "web/route.h"
#include "web/server/exchange.h"

struct mcp_host;

/* Both arguments outlive the host. */
struct mcp_host *mcp_host_new(const struct mcp_environment *environment, struct backends *backends);

/* Before the first request and after each reload. Ends what the new snapshot no longer allows. */
void mcp_host_configure(struct mcp_host *host, const struct policy *policy);

struct exchange_handler mcp_host_handler(struct mcp_host *host);

/* Protected resource metadata (RFC 9728). */
struct route_table mcp_host_routes(struct mcp_host *host);

/* Answers, cancellations and resumed streams still get in, since open calls need them to end. */
void mcp_host_refuse_new_calls(struct mcp_host *host);

/* An idle stream is not a call. */
bool mcp_host_has_open_calls(const struct mcp_host *host);

/* Ends every call, stream and watch, and answers later requests with 503. */
void mcp_host_stop(struct mcp_host *host);

/* After mcp_host_stop() and the HTTP server's end. The memory goes when the loop next runs. */
void mcp_host_free(struct mcp_host *host);
