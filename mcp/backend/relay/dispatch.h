/* Sends a relay's request to the right instance, and takes the instance's reply. */
#pragma once

#include "mcp/backend/instance/instance.h"
#include "mcp/backend/relay/relay.h"

/* The two functions of a struct relay_target. */
void dispatch_submit(struct pool *pool, struct relay *relay, const struct catalogue *catalogue);
void dispatch_cancel(struct relay *relay, const char *reason);

/* The operation `still_allows` of a backend. */
bool dispatch_still_allows(const struct call *call, const struct caller *caller);

/* The relay that sent `request`. NULL if that is NULL or one of postern's own requests. */
struct relay *dispatch_relay_of(const struct instance *instance, struct pending *request);
