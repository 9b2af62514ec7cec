/* Results of input_required, and the retries that follow them. */
#pragma once

#include "mcp/backend/relay/relay.h"

#define TOO_MANY_ROUNDS "it keeps asking for more input"
#define BAD_REQUEST_STATE "requestState is invalid, has expired, or belongs to another request"

/*
 * Takes over the relay if the outcome asks for input, or is a failure that the client's lack of a
 * capability caused. False if the outcome is final.
 */
bool rounds_take_outcome(struct relay *relay, const struct outcome *outcome);

/* A handshake client's answer to the input request `key`. */
void rounds_take_answer(struct relay *relay, struct slice key, const struct outcome *outcome);

/* For a per-request call that came with requestState or inputResponses. */
void rounds_take_retry(struct relay *relay, const struct catalogue *catalogue);

/* Ends the relay with -32021. `lacking` is a capabilities object. */
void rounds_refuse_missing_capability(struct relay *relay, struct slice lacking);

/* Adds one member to the open object inputRequests. */
void rounds_write_request(struct buffer *out, const struct relay *relay, struct slice key,
                          const char *method, struct slice params);

/* Writes the key that a per-request client knows our Nth question by. */
struct slice rounds_key(struct arena *arena, int64_t number);
