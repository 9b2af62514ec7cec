/* Streamable HTTP. Each function takes over an exchange that has passed the gate. */
#pragma once

#include "mcp/front/http/sessions.h"

#define HEADER_VERSION "MCP-Protocol-Version"

void post_serve(struct sessions *sessions, struct reading *reading, struct http_exchange *exchange,
                const struct auth_context *auth);
void get_serve(struct sessions *sessions, struct reading *reading, struct http_exchange *exchange,
               const struct auth_context *auth);
void delete_serve(struct sessions *sessions, struct reading *reading,
                  struct http_exchange *exchange, const struct auth_context *auth);
