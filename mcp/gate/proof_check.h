/*
 * The DPoP proof of one request to a service (RFC 9449 §7.1). The event loop reads it. A worker
 * then verifies its signature and records it as used, while the request's body arrives.
 */
#pragma once

#include "mcp/gate/auth_context.h"
#include "web/http.h"

struct proof_check;

/*
 * For a valid token that is bound to a key. Returns NULL with `problem` if the proof is refused
 * unverified. The check lasts as long as the request's arena.
 */
struct proof_check *proof_check_start(const struct mcp_environment *environment,
                                      const struct http_request *request,
                                      struct http_response *response,
                                      const struct auth_context *auth,
                                      struct http_problem *problem);

bool proof_check_is_finished(const struct proof_check *check);

/* Calls `finished(context)` on a later turn of the loop, unless the request has ended by then. */
void proof_check_notify(struct proof_check *check, void (*finished)(void *context), void *context);

/* Once it has finished: 200 if the proof holds, or else 401, 429 or 503 with `problem`. */
unsigned proof_check_status(const struct proof_check *check, struct http_problem *problem);
