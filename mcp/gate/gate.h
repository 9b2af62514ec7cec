/* The resource server's side of OAuth: bearer and DPoP tokens (RFC 6750, 9449), and metadata. */
#pragma once

#include "mcp/gate/proof_check.h"
#include "web/route.h"

/*
 * Decides on the headers alone: Origin, then the token. Returns true with `auth`, which lives in
 * the request's arena, or false with the refusal in `response`. `proof` is set for a token that is
 * bound to a key, and the request may then be served only after gate_confirm(). If the reading is
 * left waiting, it returns false and nothing has been decided.
 */
bool gate_admit(struct reading *reading, const struct http_request *request,
                struct http_response *response, const struct service *service,
                struct auth_context *auth, struct proof_check **proof);

/* Once the proof's check has finished. False with the refusal in `response`. */
bool gate_confirm(const struct mcp_environment *environment, const struct http_request *request,
                  struct http_response *response, const struct auth_context *auth,
                  const struct proof_check *proof);

/* 401 with a challenge, or 503 for VERDICT_UNAVAILABLE. */
void gate_refuse(const struct http_request *request, struct http_response *response,
                 const struct service *service, enum verdict verdict);

/* 403 insufficient_scope. */
void gate_ask_for_scopes(const struct http_request *request, struct http_response *response,
                         const struct auth_context *auth, scope_set needed);

struct route_table gate_metadata_routes(void);
