/* Answers initialize and server/discover from the catalogue. */
#pragma once

#include "mcp/front/request.h"

/* The transport has checked the params, and keeps the session. */
void identity_initialize(struct request *request, const struct catalogue *catalogue);
void identity_discover(struct request *request, const struct catalogue *catalogue);
