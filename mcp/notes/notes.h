/*
 * The built-in notebook, as a backend of the per-request era: it asks its question by ending a
 * call with input_required, and mcp/backend bridges that for handshake clients.
 */
#pragma once

#include "mcp/call.h"
#include "mcp/environment.h"

struct notes;

/* A user's notes changed: the note at `uri`, and with `listed` the list of notes too. */
typedef void notes_changed(void *context, const char *user_id, const char *uri, bool listed);

struct notes *notes_new(const struct mcp_environment *environment, notes_changed *changed,
                        void *context);

/* No call may be open. A job that is still on a worker frees itself when it ends. */
void notes_free(struct notes *notes);

const struct catalogue *notes_catalogue(const struct notes *notes);

/* As backends_call() and backends_cancel(). Uses `backend_state`. */
void notes_call(struct notes *notes, struct call *call);
void notes_cancel(struct notes *notes, struct call *call);

/* Whether the call changes nothing. */
bool notes_only_reads(const struct call *call);
