/*
 * What a service answers while its caller has no connection: a handshake of its own, the one tool
 * `connect`, and the link to the page on which the user connects. The link carries no authority.
 */
#pragma once

#include "mcp/backend/base/backend.h"

/* As the operations `look_up` and `call`. Both answer at once. */
void unconnected_look_up(struct lookup *lookup);
void unconnected_call(struct call *call);

/*
 * Sends the user to the link: by a URL elicitation if the client declared that, and otherwise by a
 * tool error or an error. `reason` is a sentence, or NULL for "not connected". The outcome is in
 * the caller's era, ready for `finish`.
 */
struct outcome unconnected_outcome(struct arena *arena, const struct call *call,
                                   const char *reason);

/* The result of a call that asks for a list; absent for any other. */
struct slice unconnected_list(const struct call *call);

/* Whether a retry's inputResponses answer that elicitation, and so mean nothing to the server. */
bool unconnected_is_answered_by(struct slice responses);

/*
 * A session that began before the user connected was promised prompts and resources. If the server
 * turns out to have none, this answers a request for their list, and returns true.
 */
bool unconnected_answer_promised_list(struct call *call, const struct catalogue *catalogue);

const char *unconnected_link(struct arena *arena, const struct backend *backend);
