/*
 * Limits on concurrent outbound fetches. A fetch holds a thread of LANE_OUTBOUND while it waits, so
 * the gate lets no host and no requester hold more than a few, and reserves some for authenticated
 * requests. Safe on any thread.
 */
#pragma once

#include "core/base/log.h"
#include "web/fetch.h"
#include "web/http.h"

struct fetch_gate;

struct fetch_gate *fetch_gate_new(void);
void fetch_gate_free(struct fetch_gate *gate);

/*
 * GETs `url`, and counts the fetch against `request->requester`, or against the peer's network if
 * that is NULL. False if the host or the requester already has its share of slow fetches; `fetched`
 * then has that as its problem.
 */
bool fetch_gate_get(struct fetch_gate *gate, const struct http_request *request, const char *url,
                    struct fetched *fetched);

/* Likewise, for any request to a host that the operator chose. */
bool fetch_gate_send(struct fetch_gate *gate, const struct http_request *request,
                     const struct fetch_request *fetch, struct fetched *fetched);

/* The origin and cause, if the last fetch of a client's URL did not reach its host; or NULL. */
const char *fetch_gate_no_route(struct fetch_gate *gate, struct arena *arena);

/*
 * Anyone can make a fetch fail, so the log lines are limited per minute. Logs one warning when that
 * limit is reached.
 */
bool fetch_gate_may_log(struct fetch_gate *gate, const struct log *log);
