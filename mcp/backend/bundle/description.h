/* What a bundle says of itself, in answer to initialize and server/discover. */
#pragma once

#include "mcp/backend/bundle/bundle.h"

/* What holds whichever members answer. It has the caller's era, and no tools. */
struct catalogue description_fixed(const struct bundle *bundle, const struct caller *caller);

/* Answers the look-up with the extensions and instructions of the members that answer in time. */
void description_look_up(struct bundle *bundle, struct lookup *lookup);
