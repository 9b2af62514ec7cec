/* Several services behind one URL. */
#pragma once

#include "mcp/backend/base/backend.h"

extern const struct backend_operations bundle_operations;

/* As backends_note_result(). */
void bundle_note_result(struct backend *backend, const struct call *call, struct slice result);
