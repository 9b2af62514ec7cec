/*
 * A handshake backend asks in mid-call, and a per-request client can only be asked by ending its
 * call. So the relay is parked: the backend's request stays open while the client gets
 * input_required, and the retry that brings the state back becomes the relay's call. Each state
 * serves once.
 */
#pragma once

#include "mcp/backend/relay/relay.h"

/* Has parking_park() called in a moment, so that questions asked together travel together. */
void parking_park_soon(struct relay *relay);
void parking_park(struct relay *relay);

/* Holds what the backend answered while the relay was parked. */
void parking_keep(struct relay *relay, const struct outcome *outcome);

/* Hands the call of `retry`, which ends, to the parked relay that `handle` names. */
void parking_resume(struct relay *retry, struct slice handle);

/* Whether the caller for whom the relay is parked holds `scope`. */
bool parking_covers(const struct relay *relay, const char *scope);

bool parking_has_expired(const struct relay *relay);
void parking_leave(struct relay *relay);
void parking_free(struct parking *parking);
