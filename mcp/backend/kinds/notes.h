/* The built-in notebook (mcp/notes) as a backend. */
#pragma once

#include "mcp/backend/base/backend.h"

extern const struct backend_operations notes_operations;

/* A notes_changed callback, whose context is the struct backends. Services share one notebook. */
void notes_backends_announce(void *context, const char *user_id, const char *uri, bool listed);
