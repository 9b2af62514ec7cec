/*
 * Who is asked a handshake backend's request.
 *
 * A request over stdio names no call. It goes to the oldest open call that can answer it and has
 * no question yet, so that calls which each ask in turn each get their own; failing that, to the
 * oldest that can answer, to a parked call, to a call whose token has expired, or to a session.
 * Whoever gets it is the same user and client, and holds every scope that the instance has been
 * used with.
 */
#pragma once

#include "mcp/backend/base/watcher.h"
#include "mcp/backend/relay/server_request.h"

bool recipient_can_answer(const struct relay *relay, const struct server_request *request);

/* Each gives NULL if there is none that can answer. */
struct relay *recipient_choose_call(const struct server_request *request);
struct watcher *recipient_choose_session(const struct server_request *request);
