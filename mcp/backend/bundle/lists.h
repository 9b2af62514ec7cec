/*
 * A bundle's lists: each member's entries in turn, in the order of the members. One that is down or
 * slow is left out, and the client is told when it is back (watches.h).
 *
 * A cursor is "MEMBER" for the start of that member's entries, or "MEMBER/REST". For tools, REST is
 * the member's name for the next one; for the other lists it is the member's own cursor.
 */
#pragma once

#include "mcp/backend/bundle/bundle.h"

/* False, doing nothing, if the call's method is not that of a list. */
bool lists_serve(struct bundle *bundle, struct call *call);
