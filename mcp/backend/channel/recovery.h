/*
 * What follows the end of an HTTP request to an upstream: its answer, a resumption, a failure, or
 * a new session.
 *
 * Servers report a lost session with all kinds of status, each of which may also mean that only
 * this request was refused. So unless the reply is plain, the request waits while a ping is sent in
 * the same session. If that is refused too, the session is lost.
 */
#pragma once

#include "mcp/backend/channel/stream.h"

/* `failure` is the transfer's. */
void recovery_request_ended(struct stream *stream, const char *failure);

/* Sends that ping, unless one is under way. False if the upstream has no session to lose. */
bool recovery_ping(struct upstream *upstream);
