/*
 * One call to the notebook, copied so that a worker can answer it after the caller has gone.
 * Private to this folder. A handler is a plain blocking function that ends in one of three ways:
 * it adds the members of its result to `result`, calls notes_refuse(), or calls notes_tool_error().
 */
#pragma once

#include "core/json/write.h"
#include "mcp/call.h"
#include "mcp/environment.h"
#include "store/mcp/notes.h"

#define NOTE_MEDIA_TYPE "text/markdown"
#define NOTE_URI_PREFIX "note:///"
#define NOTE_URI_TEMPLATE NOTE_URI_PREFIX "{title}"
#define NOTE_TITLE_MAX 200 /* characters */

struct notes_request {
    struct arena arena;
    struct store *store;
    const struct sealer *sealer;
    int64_t now;
    int64_t notes_max;
    int64_t bytes_max;

    struct principal principal;
    const char *scope;
    bool can_ask; /* the client declared form elicitation */
    struct slice params;
    atomic_bool cancelled; /* the event loop may set it at any time */

    struct buffer result;
    struct rpc_error error;
    const char *changed_uri; /* of the note that the handler wrote or deleted */
    bool changed_list;
};

typedef void notes_handler(struct notes_request *request);

/* A protocol error. */
void notes_refuse(struct notes_request *request, enum rpc_code code, const char *message);

/* A tool's own failure, which the model reads and may act on. */
void notes_tool_error(struct notes_request *request, const char *message);

/* Why `title`, which may be NULL, cannot name a note; NULL if it can. */
const char *note_title_problem(const char *title);

const char *note_uri(struct arena *arena, const char *title);

/* RFC 3339, in UTC. */
void note_write_time(struct buffer *out, const char *key, int64_t seconds);

/* The note as the contents of a resource. */
void note_write_contents(struct notes_request *request, const char *key, const struct note *note);

/* The caller's note. A machine client has none. */
enum store_result notes_find(struct notes_request *request, const char *title, struct note *note);

/* The message for a failure of the database. It omits the cause, which is in the log. */
extern const char notes_unavailable[];
