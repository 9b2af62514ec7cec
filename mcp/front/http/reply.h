/* Replies of the transport itself. Each ends the hold on its exchange. */
#pragma once

#include "mcp/front/front.h"
#include "web/server/exchange.h"

/* Takes the contents of `body`. */
void reply_json(struct http_exchange *exchange, unsigned status, struct buffer *body);

/* `id` may be absent. */
void reply_error(struct http_exchange *exchange, unsigned status, struct slice id,
                 struct rpc_error error);

/* An error with no id, for a request that is wrong as HTTP. */
void reply_refusal(struct http_exchange *exchange, unsigned status, const char *reason);

void reply_empty(struct http_exchange *exchange, unsigned status);

/* 404, or 503 if the store could not say. `id` is that of the JSON-RPC request, or absent. */
void reply_no_session(struct http_exchange *exchange, struct slice id, enum store_result result);
