/* The `taskIds` of a subscriptions/listen: a stream from each member that has one of the tasks. */
#pragma once

#include "mcp/backend/bundle/bundle.h"

/* The call ends as soon as one member's stream does, so that the client listens again. */
void task_listen_serve(struct bundle *bundle, struct call *call);
